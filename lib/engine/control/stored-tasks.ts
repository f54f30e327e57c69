import { readVersionedOptions } from '../../core/options/command-options.js';
import { once } from '../../core/machine/commands/once.js';
import { conflictOf, type ExpectedVersion, taskIsGone } from '../../core/machine/commands/version.js';
import {
  cannotSchedule,
  schedule,
  type ScheduleRequest,
  unschedule,
} from '../../core/machine/stored/stored-commands.js';
import { readStoredDefinition } from '../../core/options/stored-options.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { scheduleOf, toDate } from '../../core/views/task-views.js';
import type { CommandOptions, ScheduleResult } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { inContext, readKey } from '../../core/options/values.js';
import { Run } from '../run/run.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Heartbeat } from '../scheduling/heartbeat.js';
import type { Batcher } from '../store/batcher.js';
import { keepsBeingDeleted } from '../store/request-queue.js';

/** Makes and deletes the tasks that are data. The instance need not have their handlers. */
export class StoredTasks {
  constructor(
    private readonly runtime: Runtime,
    private readonly batcher: Batcher,
    private readonly heartbeat: Heartbeat,
  ) {}

  async schedule(key: string, options: unknown, commandOptions?: unknown): Promise<ScheduleResult> {
    const { runtime } = this;
    const { author, ifVersion } = readVersionedOptions(commandOptions, true);
    const definition = inContext(`Task ${quote(readKey(key))}`, () =>
      readStoredDefinition(options, runtime.settings.leaseMs),
    );
    const own = Run.around().find(
      (run) => run.owner === runtime && run.handler !== undefined && run.view.key === key,
    );
    const request = { definition, ownToken: own?.view.fencingToken };
    const result = await this.submit(key, request, author, ifVersion);
    if (result !== 'declared') return result;
    // Code has declared this key, and it may be taken over only if no live instance still has that code. This is rare,
    // so the live instances are read only now.
    const second = await this.submit(
      key,
      { ...request, liveness: await this.heartbeat.readLiveness() },
      author,
      ifVersion,
    );
    if (second === 'declared') throw cannotSchedule(key);
    return second;
  }

  async unschedule(key: string, options?: unknown): Promise<boolean> {
    const { author, ifVersion } = readVersionedOptions(options);
    const step = once(this.runtime.random.newId(), {
      apply: (draft) => conflictOf(draft, ifVersion) ?? unschedule(draft),
      describe: (answer, { stored }) =>
        answer === true
          ? { action: 'unschedule', details: { handler: stored?.handler }, ...author }
          : undefined,
    });
    const reply = await this.batcher.submit({ key: readKey(key), step });
    if (typeof reply === 'string' && ifVersion) throw taskIsGone(key);
    if (typeof reply === 'string') return false;
    if (reply.answer instanceof TaskLockError) throw reply.answer;
    return reply.answer;
  }

  private async submit(
    key: string,
    request: ScheduleRequest,
    author: CommandOptions,
    ifVersion: ExpectedVersion,
  ): Promise<ScheduleResult | 'declared'> {
    const { handler, at } = request.definition;
    const changeId = this.runtime.random.newId();
    const step = once(changeId, {
      apply: (draft) => conflictOf(draft, ifVersion) ?? schedule(draft, { ...request, changeId }),
      describe: (result, _before, after) =>
        after.stored?.changeId === changeId
          ? {
              action: 'schedule',
              details: { result, handler, schedule: scheduleOf(after), at: toDate(at) },
              ...author,
            }
          : undefined,
    });
    const create = request.ownToken === undefined && !ifVersion;
    // The row can be pruned or removed between its creation and the change.
    for (let tries = 0; tries < 3; tries++) {
      const reply = await this.batcher.submit({ key, step, create });
      if (typeof reply === 'object') {
        if (reply.answer instanceof TaskLockError) throw reply.answer;
        return reply.answer;
      }
      if (ifVersion) throw taskIsGone(key);
      if (!create) return 'superseded';
    }
    throw keepsBeingDeleted(key);
  }
}
