import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { currentRun, ExclusiveCron } from 'nestjs-task-lock';
import { DataSource } from 'typeorm';
import { report, settings } from './settings.js';

@Injectable()
export class ReportService implements OnModuleDestroy {
  constructor(private readonly dataSource: DataSource) {}

  @Cron('* * * * * *')
  @ExclusiveCron('report', { timeoutMs: 60_000, catchUp: 'all' })
  async everySecond(): Promise<void> {
    const run = currentRun();
    const insert = `INSERT INTO ticks (tick) VALUES (${run.scheduledAt!.getTime()})`;
    await (settings.redis
      ? this.dataSource.query(insert)
      : run.transaction((manager) => manager.query(insert)));
    report('tick');
  }

  @Cron('* * * * * *')
  unlocked(): void {
    report('unlocked tick');
  }

  /** Is still at work well after the signal. */
  @ExclusiveCron('long')
  async untilShutdown(): Promise<void> {
    const signal = once(process, 'SIGTERM');
    report('long run started');
    await signal;
    await sleep(500);
    await this.dataSource.query('SELECT 1');
    report('long run ended');
  }

  onModuleDestroy(): void {
    report('destroyed');
  }
}
