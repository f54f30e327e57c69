import { randomInt } from 'node:crypto';
import type { RunRecord } from 'nestjs-task-lock';
import type { DataSource } from 'typeorm';
import { BlacklistEntry } from '../src/blacklist/blacklist-entry.entity.js';
import { BillingWatch } from './billing-watch.js';
import type { Customers } from './customers.js';
import { ExportWatch } from './export-watch.js';
import type { Instances } from './instances.js';
import { describeEnd, sumUp, tell, tellOf } from './narration.js';
import type { Observer } from './observer.js';
import { Tally } from './tally.js';

const MAILS_BEFORE_THE_KILL = 2;

/** What the launcher does to the running instances, and what it sees of them. */
export class Demo {
  private readonly tally: Tally;
  private readonly billing: BillingWatch;
  private readonly export: ExportWatch;
  private mailsSent = 0;
  private killed?: RunRecord;

  constructor(
    private readonly dataSource: DataSource,
    private readonly observer: Observer,
    private readonly instances: Instances,
    private readonly customers: Customers,
  ) {
    this.tally = new Tally(dataSource);
    this.billing = new BillingWatch(dataSource, observer);
    this.export = new ExportWatch(dataSource, observer, instances, (lost) =>
      this.replace(lost, 'E', () => customers.visit()),
    );
  }

  async step(): Promise<void> {
    const running = await this.report();
    if (running && !this.killed && this.mailsSent >= MAILS_BEFORE_THE_KILL) await this.kill(running);
    await this.export.step();
    await this.blockAnAddress();
  }

  async finish(): Promise<void> {
    await this.report();
    sumUp(await this.tally.count());
  }

  /** Tells of the runs that have ended, and resolves to the mail's run if one has just started. */
  private async report(): Promise<RunRecord | undefined> {
    for (const record of await this.observer.news('blacklist-expiry')) {
      if (record.status === 'running') continue;
      const count = record.items?.succeeded ?? 0;
      tell(record, describeEnd(record, `unblocked ${count} ${count === 1 ? 'address' : 'addresses'}`));
    }
    for (const record of await this.observer.news('usage-price')) {
      if (record.status !== 'running') tell(record, describeEnd(record, 'priced what usage-count found'));
    }
    await this.billing.report();
    await this.customers.reportMails();
    let running: RunRecord | undefined;
    for (const record of await this.observer.news('daily-mail')) {
      if (record.status === 'running') running = record;
      else await this.reportMail(record);
    }
    return running;
  }

  private async reportMail(record: RunRecord): Promise<void> {
    this.tally.note(record);
    const isSent = record.status === 'succeeded';
    if (isSent) this.mailsSent++;
    const counts = isSent ? await this.tally.count() : undefined;
    tell(
      record,
      describeEnd(record, 'sent the mail'),
      counts && { ticks: counts.ticks, mails: counts.mails },
    );
    if (record.id === this.killed?.id) this.replace(record, 'D', () => this.export.begin());
  }

  /** Starts an instance in place of the one that was killed in this run, as an orchestrator would. */
  private replace(lost: RunRecord, name: string, then: () => unknown): void {
    tell(lost, `${name} starts in place of ${lost.instanceId}`);
    void this.instances
      .start(name)
      .then(then)
      .catch((error: Error) => tellOf('requests', error.message));
  }

  /** Only an instance that also runs a shard, so that one kill shows both takeovers. */
  private async kill(running: RunRecord): Promise<void> {
    const shard = await this.billing.runningShardOn(running.instanceId);
    if (!shard) return;
    this.instances.kill(running.instanceId);
    this.killed = running;
    tell(running, `${running.instanceId} holds the lock: SIGKILL`);
    tell(shard, `${shard.instanceId} was running shard ${shard.shard!.index}`);
  }

  /** Stands for the traffic that fills the blacklist. */
  private async blockAnAddress(): Promise<void> {
    await this.dataSource.manager.insert(BlacklistEntry, {
      address: `203.0.113.${randomInt(1, 255)}`,
      expiresAt: new Date(Date.now() + randomInt(4_000)),
    });
  }
}
