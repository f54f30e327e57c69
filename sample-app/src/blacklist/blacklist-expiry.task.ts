import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { CronTask, type TaskRun } from 'nestjs-task-lock';
import { LessThanOrEqual, MoreThan, Repository } from 'typeorm';
import { BlacklistEntry } from './blacklist-entry.entity.js';

const PAGE_SIZE = 100;

/** A job over many items. The lock is kept until the last one has settled, and one that fails stops no other. */
@Injectable()
export class BlacklistExpiryTask extends CronTask<BlacklistEntry> {
  constructor(@InjectRepository(BlacklistEntry) private readonly entries: Repository<BlacklistEntry>) {
    super('blacklist-expiry', {
      description: 'Unblocks the addresses whose time on the blacklist is over.',
      everyMs: 5_000,
      pool: 'firewall',
      maxSuccessAgeMs: 60_000,
    });
  }

  /** Read only as fast as the pool takes items. Pages go by id, since an offset would skip rows as others go. */
  protected async *findTaskList(): AsyncIterable<BlacklistEntry> {
    const expiresAt = LessThanOrEqual(new Date());
    let page: BlacklistEntry[] = [];
    do {
      const id = MoreThan(page.at(-1)?.id ?? 0);
      page = await this.entries.find({ where: { id, expiresAt }, order: { id: 'ASC' }, take: PAGE_SIZE });
      yield* page;
    } while (page.length === PAGE_SIZE);
  }

  /** An entry whose call fails stays in the table, so the next tick finds it again. */
  protected async doOneTask(entry: BlacklistEntry, run: TaskRun): Promise<void> {
    // Stands for the call that tells the firewall to let entry.address through.
    await sleep(100, undefined, { signal: run.signal });
    await run.transaction((manager) => manager.delete(BlacklistEntry, entry.id));
  }
}
