import { readVersionedOptions } from '../../core/options/command-options.js';
import { once } from '../../core/machine/commands/once.js';
import { conflictOf, type ExpectedVersion, taskIsGone } from '../../core/machine/commands/version.js';
import {
  cannotSchedule,
  schedule,
  type ScheduleRequest,
  unschedule,
} from '../../core/machine/stored/stored-commands.js';
import {
  copyStoredFields,
  readStoredDefinition,
  type StoredFields,
} from '../../core/options/stored-options.js';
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
import type { CommandGate } from './command-gate.js';

/** Makes and deletes the tasks that are data. The instance need not have their handlers. */
export class StoredTasks {
  constructor(
    private readonly runtime: Runtime,
    private readonly gate: CommandGate,
    private readonly batcher: Batcher,
    private readonly heartbeat: Heartbeat,
  ) {}

  /**
   * A loop may call this many thousands of times before the event loop turns. So it only copies its arguments, and is
   * not `async`, which would make more promises. Most checks come when the command has its turn.
   */
  schedule(key: string, options: unknown, commandOptions?: unknown): Promise<ScheduleResult> {
    try {
      const { author, ifVersion } = readVersionedOptions(commandOptions, true);
      readKey(key);
      const fields = aboutTask(key, () => copyStoredFields(options));
      const ownToken = Run.around().find(
        (run) => run.owner === this.runtime && run.handler !== undefined && run.view.key === key,
      )?.view.fencingToken;
      return this.gate.pass({
        key,
        action: 'schedule',
        input: fields.input,
        // A run that books its own task does not wait for a bulk, not even for one of its own.
        line: ownToken === undefined ? undefined : 'own task',
        send: () => this.sendSchedule(key, fields, ownToken, author, ifVersion),
      });
    } catch (error) {
      return Promise.reject(error);
    }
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
    const reply = await this.gate.pass({
      key: readKey(key),
      action: 'unschedule',
      send: () => this.batcher.submit({ key, step }),
    });
    if (typeof reply === 'string' && ifVersion) throw taskIsGone(key);
    if (typeof reply === 'string') return false;
    if (reply.answer instanceof TaskLockError) throw reply.answer;
    return reply.answer;
  }

  private async sendSchedule(
    key: string,
    fields: StoredFields,
    ownToken: number | undefined,
    author: CommandOptions,
    ifVersion: ExpectedVersion,
  ): Promise<ScheduleResult> {
    const definition = aboutTask(key, () => readStoredDefinition(fields, this.runtime.settings.leaseMs));
    const result = await this.submit(key, { definition, ownToken }, author, ifVersion);
    if (result !== 'declared') return result;
    // Code has declared this key, and it may be taken over only if no live instance still has that code. This is rare,
    // so the live instances are read only now.
    const liveness = await this.heartbeat.readLiveness();
    const second = await this.submit(key, { definition, ownToken, liveness }, author, ifVersion);
    if (second === 'declared') throw cannotSchedule(key);
    return second;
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

function aboutTask<T>(key: string, read: () => T): T {
  return inContext(() => `Task ${quote(key)}`, read);
}
