import type { RunRecord } from 'nestjs-task-lock';
import { type DataSource, MoreThanOrEqual } from 'typeorm';
import { OutboxMail } from '../src/mail/outbox-mail.entity.js';

export interface Counts {
  ticks: number;
  mails: number;
  /** Ticks with more than one mail. */
  doubled: number;
  /** Ticks with none. */
  unsent: number;
}

/** Ticks against mails. The mails are counted in the outbox, which the library knows nothing about. */
export class Tally {
  private readonly editions = new Set<string>();

  constructor(private readonly dataSource: DataSource) {}

  /** Leaves out runs that were started by hand, and ticks that were skipped, as during a pause. */
  note({ status, scheduledAt }: RunRecord): void {
    if (scheduledAt && status !== 'skipped') this.editions.add(scheduledAt.toISOString());
  }

  async count(): Promise<Counts> {
    const [first = new Date().toISOString()] = [...this.editions].sort();
    const outbox = await this.dataSource.manager.findBy(OutboxMail, { edition: MoreThanOrEqual(first) });
    const mailsOf = new Map<string, number>();
    for (const { edition } of outbox) mailsOf.set(edition, (mailsOf.get(edition) ?? 0) + 1);
    const perTick = [...this.editions].map((edition) => mailsOf.get(edition) ?? 0);
    return {
      ticks: perTick.length,
      mails: perTick.reduce((sum, mails) => sum + mails, 0),
      doubled: perTick.filter((mails) => mails > 1).length,
      unsent: perTick.filter((mails) => mails === 0).length,
    };
  }
}
