import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { currentRun, ExclusiveCron } from 'nestjs-task-lock';
import { OutboxMail } from './outbox-mail.entity.js';

@Injectable()
export class DailyMailService {
  // With @Cron alone, three instances send three mails. @ExclusiveCron('daily-mail') is all it takes to send
  // one. Its options add that no day goes without: not after a crash, and not after downtime.
  @Cron('*/3 * * * * *')
  @ExclusiveCron('daily-mail', {
    description: 'Mails the daily report. A day lasts three seconds here.',
    timeoutMs: 60_000,
    retries: 3,
    retryDelayMs: 500,
    catchUp: 'all',
  })
  async send(): Promise<void> {
    const run = currentRun();
    const edition = (run.scheduledAt ?? new Date()).toISOString();
    const body = await this.writeReport(edition, run.signal);

    // Commits only while this instance still holds the key.
    await run.transaction(async (manager) => {
      // An earlier attempt may have died just after its commit.
      if (run.attempt > 1 && (await manager.existsBy(OutboxMail, { edition }))) return;
      await manager.insert(OutboxMail, { edition, body });
    });
  }

  /** Stands for slow work. The signal stops it when the run is cancelled, times out or loses its lock. */
  private async writeReport(edition: string, signal: AbortSignal): Promise<string> {
    await sleep(1_500, undefined, { signal });
    return `Your report for ${edition}`;
  }
}
