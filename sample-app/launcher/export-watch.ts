import type { RunRecord } from 'nestjs-task-lock';
import type { DataSource } from 'typeorm';
import { PAGES } from '../src/exports/export.service.js';
import { ExportedPage } from '../src/exports/exported-page.entity.js';
import type { Instances } from './instances.js';
import { describeEnd, tell } from './narration.js';
import type { Observer } from './observer.js';

const PAGES_BEFORE_THE_KILL = 3;

/** Starts one export, kills its instance midway, and counts the pages in their own table. */
export class ExportWatch {
  private stage: 'waiting' | 'due' | 'started' | 'killed' | 'resumed' | 'done' = 'waiting';
  private run?: RunRecord;

  /** @param onResumed Told when the export has gone on elsewhere. */
  constructor(
    private readonly dataSource: DataSource,
    private readonly observer: Observer,
    private readonly instances: Instances,
    private readonly onResumed: (lost: RunRecord) => void,
  ) {}

  /** The next `step` starts it. */
  begin(): void {
    this.stage = 'due';
  }

  async step(): Promise<void> {
    if (this.stage === 'waiting' || this.stage === 'done') return;
    if (this.stage === 'due') {
      await this.dataSource.createQueryBuilder().delete().from(ExportedPage).execute();
      await this.observer.trigger('export');
      this.stage = 'started';
    }
    const pages = await this.dataSource.manager.count(ExportedPage);
    for (const record of await this.observer.news('export')) await this.report(record);
    if (this.stage === 'started' && this.run && pages >= PAGES_BEFORE_THE_KILL) {
      this.instances.kill(this.run.instanceId);
      this.stage = 'killed';
      tell(this.run, `${this.run.instanceId} has written ${pages} pages: SIGKILL`);
    }
  }

  private async report(record: RunRecord): Promise<void> {
    if (this.stage === 'killed' && record.retryOf) {
      this.stage = 'resumed';
      tell(record, `${record.instanceId} goes on from the checkpoint`);
      this.onResumed(this.run!);
    }
    if (record.status === 'running') this.run ??= record;
    else if (record.status !== 'succeeded') tell(record, describeEnd(record, ''));
    else if (this.stage === 'resumed') {
      const rows = await this.dataSource.manager.count(ExportedPage);
      tell(record, describeEnd(record, 'finished it'), { pages: PAGES, rows });
      this.stage = 'done';
    }
  }
}
