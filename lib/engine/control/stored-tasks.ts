import { readVersionedOptions } from '../../core/options/command-options.js';
import { once, rememberCommand } from '../../core/machine/commands/once.js';
import { type ExpectedVersion, taskIsGone } from '../../core/machine/commands/version.js';
import {
  enqueue,
  type ScheduleAnswer,
  scheduleCommand,
  unscheduleCommand,
} from '../../core/machine/stored/stored-calls.js';
import { cannotSchedule, type ScheduleRequest } from '../../core/machine/stored/stored-commands.js';
import type { Step } from '../../core/machine/transition.js';
import { copyEnqueueCall, readEnqueued } from '../../core/options/enqueue-options.js';
import { copyStoredFields, readStoredDefinition } from '../../core/options/stored-options.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import type { ScheduleResult } from '../../core/task.types.js';
import { readKey } from '../../core/options/values.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Heartbeat } from '../scheduling/heartbeat.js';
import type { Batcher } from '../store/batcher.js';
import { keepsBeingDeleted } from '../store/request-queue.js';
import type { CommandGate } from './command-gate.js';
import { aboutHandler, aboutTask, newKey, ownTokenOf } from './stored-keys.js';

type StepFor = (request: ScheduleRequest & { changeId: string }) => Step<ScheduleAnswer>;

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
      const ownToken = ownTokenOf(this.runtime, key);
      return this.gate.pass({
        key,
        action: 'schedule',
        input: fields.input,
        // A run that books its own task does not wait for a bulk, not even for one of its own.
        line: ownToken === undefined ? undefined : 'own task',
        send: async () => {
          const definition = aboutTask(key, () =>
            readStoredDefinition(fields, this.runtime.settings.leaseMs),
          );
          const stepFor: StepFor = (request) =>
            once(request.changeId, scheduleCommand(request, author, ifVersion));
          return this.send(key, { definition, ownToken }, stepFor, ifVersion);
        },
      });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Like `schedule`, it does little before the command has its turn. */
  enqueue(handler: unknown, input: unknown, options: unknown): Promise<{ key: string }> {
    try {
      const call = aboutHandler(handler, () => copyEnqueueCall(handler, input, options));
      const { key = newKey(this.runtime), delayMs, fields } = call;
      const ownToken = ownTokenOf(this.runtime, key);
      return this.gate.pass({
        key,
        action: 'schedule',
        input: fields.input,
        send: async () => {
          const definition = aboutHandler(handler, () => readEnqueued(fields, this.runtime.settings.leaseMs));
          await this.send(key, { definition, ownToken }, (request) => (draft) => {
            if (draft.state.commandIds?.includes(request.changeId)) return 'unchanged';
            const answer = enqueue(draft, request, draft.now + delayMs);
            // If the request is sent again, the task may have been unscheduled meanwhile. Nobody knows a random key yet.
            if (call.key !== undefined && draft.state.stored?.changeId === request.changeId)
              rememberCommand(draft, request.changeId);
            return answer;
          });
          return { key };
        },
      });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async unschedule(key: string, options?: unknown): Promise<boolean> {
    const { author, ifVersion } = readVersionedOptions(options);
    const step = once(this.runtime.random.newId(), unscheduleCommand(author, ifVersion));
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

  private async send(
    key: string,
    request: ScheduleRequest,
    stepFor: StepFor,
    ifVersion?: ExpectedVersion,
  ): Promise<ScheduleResult> {
    const result = await this.submit(key, request, stepFor, ifVersion);
    if (result !== 'declared') return result;
    // Code has declared this key, and it may be taken over only if no live instance still has that code. This is rare,
    // so the live instances are read only now.
    const liveness = await this.heartbeat.readLiveness();
    const second = await this.submit(key, { ...request, liveness }, stepFor, ifVersion);
    if (second === 'declared') throw cannotSchedule(key);
    return second;
  }

  private async submit(
    key: string,
    request: ScheduleRequest,
    stepFor: StepFor,
    ifVersion: ExpectedVersion,
  ): Promise<ScheduleResult | 'declared'> {
    const step = stepFor({ changeId: this.runtime.random.newId(), ...request });
    // Entries in the inbox that wait to take the key over are older than this call, and must not be applied after it.
    step.liveness = request.liveness;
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
