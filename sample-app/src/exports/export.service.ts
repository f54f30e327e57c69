import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Logger } from '@nestjs/common';
import { currentRun, ExclusiveCron } from 'nestjs-task-lock';
import { ExportedPage } from './exported-page.entity.js';

export const PAGES = 20;

/**
 * A long job that says how far it is, and goes on from there after a deploy or a crash. It has no schedule, so only a
 * trigger starts it.
 */
@Injectable()
export class ExportService {
  private readonly logger = new Logger(ExportService.name);

  @ExclusiveCron('export', {
    description: 'Exports twenty pages, on request.',
    retries: 1,
    retryDelayMs: 500,
  })
  async export(): Promise<void> {
    const run = currentRun<{ failAtPage?: number } | undefined>();
    const first = ((run.lastCheckpoint as number | undefined) ?? 0) + 1;
    run.log(`Attempt ${run.attempt} starts at page ${first}`);
    for (let page = first; page <= PAGES; page++) {
      run.stopping.throwIfAborted();
      // Stands for slow work.
      await sleep(500, undefined, { signal: run.signal });
      if (page === run.input?.failAtPage) throw new Error(`Page ${page} is unreadable.`);
      // The page and the checkpoint are one commit, so no page is written twice.
      await run.transaction(async (manager) => {
        await manager.insert(ExportedPage, { page });
        await run.checkpoint(page, manager);
      });
      run.progress(page, PAGES);
      // This reaches the run's log too, through withRunLog in main.ts.
      this.logger.log(`Wrote page ${page}`);
    }
  }
}
