import { Inject, Injectable } from '@nestjs/common';
import type { RunRecord } from '../../core/run.types.js';
import type { TaskInfo } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { TaskManager } from '../../nest/services/task-manager.service.js';
import { DASHBOARD_SETTINGS, type DashboardSettings } from '../dashboard.options.js';
import { Refusal, unknownTask } from '../http/refusal.js';
import { RunSources } from './run-sources.js';

/**
 * What needs `editStoredTasks`. A stored task's input is the app's data, and whoever chooses it can have any handler
 * work on any customer.
 */
@Injectable()
export class StoredTaskAccess {
  constructor(
    @Inject(TaskManager) private readonly tasks: TaskManager,
    @Inject(DASHBOARD_SETTINGS) private readonly settings: DashboardSettings,
  ) {}

  visibleTask(task: TaskInfo): TaskInfo {
    return this.settings.editStoredTasks ? task : { ...task, input: undefined };
  }

  async visibleRuns(runs: RunRecord[]): Promise<RunRecord[]> {
    if (this.settings.editStoredTasks) return runs;
    const sources = new RunSources(this.tasks, runs);
    const visible: RunRecord[] = [];
    // One at a time, so that a long page does not fill the store's queue of reads.
    for (const run of runs) {
      const hasData = run.input !== undefined || run.result !== undefined;
      const isHidden = hasData && (await sources.mayHaveStoredData(run));
      visible.push(isHidden ? { ...run, input: undefined, result: undefined } : run);
    }
    return visible;
  }

  require(toDo: string): void {
    if (this.settings.editStoredTasks) return;
    throw new Refusal(
      403,
      'STORED_TASKS_PROTECTED',
      `This dashboard needs editStoredTasks: true to ${toDo} a stored task, so nothing was changed.`,
    );
  }

  async requireIfStored(key: string, toDo: string): Promise<void> {
    if (this.settings.editStoredTasks) return;
    const task = await this.tasks.get(key);
    // The command would refuse these two as well, unless a task were stored under the key just before it.
    if (!task) throw unknownTask(key);
    if (task.kind === 'lock') {
      throw new Refusal(
        404,
        'UNKNOWN_TASK',
        `The key ${quote(key)} is only locked by direct calls, so there is no job to start.`,
      );
    }
    if (task.kind === 'stored') this.require(toDo);
  }
}
