import { Inject, Injectable } from '@nestjs/common';
import type { RunLog, RunRecord } from '../../core/run.types.js';
import { TaskManager } from '../../nest/services/task-manager.service.js';
import { unknownRun } from '../http/refusal.js';
import { StoredTaskAccess } from './stored-task-access.service.js';

/** The documented API for one run, or one attempt at a shard. */
@Injectable()
export class RunApi {
  constructor(
    @Inject(TaskManager) private readonly tasks: TaskManager,
    @Inject(StoredTaskAccess) private readonly access: StoredTaskAccess,
  ) {}

  async run(id: string): Promise<RunRecord> {
    const run = await this.find(id);
    return (await this.access.visibleRuns([run]))[0]!;
  }

  async shards(id: string): Promise<RunRecord[]> {
    const shards = await this.tasks.getShards(id);
    if (shards.length === 0) await this.find(id);
    return this.access.visibleRuns(shards);
  }

  async log(id: string, after?: number): Promise<RunLog> {
    const log = await this.tasks.getRunLog(id, { after });
    // Only an empty log leaves open whether the run exists, and `getRun` can cost a search of the history.
    if (log.lines.length === 0) await this.find(id);
    return log;
  }

  /** A message's further lines are indented, so that none can pass for a line of its own. */
  async logAsText(id: string): Promise<string> {
    const { lines } = await this.log(id);
    const texts = lines.map(({ seq, at, level, message }, index) => {
      const dropped = seq - (lines[index - 1]?.seq ?? 0) - 1;
      const leap = dropped > 0 ? `[${dropped} lines were dropped]\n` : '';
      const text = message.replace(/\r\n?|\n/g, '\n    ').replace(/[^\P{Control}\n\t]/gu, '\uFFFD');
      return `${leap}${at.toISOString()} ${level.toUpperCase()} ${text}\n`;
    });
    return texts.join('');
  }

  private async find(id: string): Promise<RunRecord> {
    const run = await this.tasks.getRun(id);
    if (!run) throw unknownRun(id);
    return run;
  }
}
