import { Inject, Injectable } from '@nestjs/common';
import { describeCycle } from '../../core/views/chain-problems.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import type { TaskInfo } from '../../core/task.types.js';
import { Engine } from '../../engine/engine.js';
import type { DeclaredTask } from '../../engine/run/declared-task.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { TASK_LOCK_SETTINGS } from '../settings/tokens.js';

/** The tasks whose code this instance has. It hands the engine those that are switched on, once the app is up. */
@Injectable()
export class TaskRegistry {
  private readonly tasks = new Map<string, DeclaredTask>();
  private readonly switchedOff = new WeakSet<DeclaredTask>();
  private phase: 'booting' | 'started' | 'stopped' = 'booting';

  constructor(
    @Inject(Engine) private readonly engine: Engine,
    @Inject(TASK_LOCK_SETTINGS) private readonly settings: ModuleSettings,
  ) {}

  get(key: string): DeclaredTask | undefined {
    return this.tasks.get(key);
  }

  readStored(): Promise<TaskInfo[]> {
    return this.engine.control.getMany([...this.tasks.keys()]);
  }

  /** Lets the app steer a new task from its own start-up hooks, which come before `start`. `undefined` if there is nothing to wait for. */
  declareEarly(key: string): Promise<void> | undefined {
    const task = this.phase === 'booting' ? this.tasks.get(key) : undefined;
    return task?.enabled && this.settings.enabled ? this.engine.host(task) : undefined;
  }

  /** Replaces any task with its key. */
  async put(task: DeclaredTask): Promise<void> {
    if (this.phase === 'stopped') {
      throw new TaskLockError(
        'SHUTTING_DOWN',
        `${task.label}: The app is shutting down, and takes no new task.`,
      );
    }
    const cycle = describeCycle(
      task.key,
      (key) => (key === task.key ? task : this.tasks.get(key))?.declaration.follows,
    );
    if (cycle) throw new TaskLockError('INVALID_SCHEDULE', `${task.label}: ${cycle}`);
    this.tasks.set(task.key, task);
    await this.apply(task);
  }

  async remove(key: string): Promise<void> {
    this.tasks.delete(key);
    await this.engine.unhost(key);
  }

  /** For Nest's own controls, which concern this instance only. */
  async switchTask(task: DeclaredTask, on: boolean): Promise<void> {
    if (on !== this.switchedOff.has(task)) return;
    if (on) this.switchedOff.delete(task);
    else this.switchedOff.add(task);
    if (this.tasks.get(task.key) === task) await this.apply(task);
  }

  isOn(task: DeclaredTask): boolean {
    const isWanted = this.settings.enabled && task.enabled && !this.switchedOff.has(task);
    return isWanted && this.phase !== 'stopped' && this.tasks.get(task.key) === task;
  }

  /** A store that is unavailable does not stop the boot: the engine declares the tasks as soon as it can. */
  async start(): Promise<void> {
    this.phase = 'started';
    const results = await Promise.allSettled([...this.tasks.values()].map((task) => this.apply(task)));
    for (const result of results) {
      if (result.status === 'rejected' && !isTaskLockError(result.reason, 'STORE_UNAVAILABLE'))
        throw result.reason;
    }
  }

  stop(): void {
    this.phase = 'stopped';
  }

  private async apply(task: DeclaredTask): Promise<void> {
    if (this.phase !== 'started') return;
    try {
      await (this.isOn(task) ? this.engine.host(task) : this.engine.unhost(task.key));
    } catch (error) {
      if (!isTaskLockError(error) || error.code === 'STORE_UNAVAILABLE') throw error;
      if (this.tasks.get(task.key) === task) this.tasks.delete(task.key);
      throw new TaskLockError(error.code, `${task.label}: ${error.message}`, { cause: error.cause });
    }
  }
}
