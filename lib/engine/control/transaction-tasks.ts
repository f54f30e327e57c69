import { readCommandOptions } from '../../core/options/command-options.js';
import { copyEnqueueCall, readEnqueued } from '../../core/options/enqueue-options.js';
import { copyStoredFields, readStoredDefinition } from '../../core/options/stored-options.js';
import { readKey } from '../../core/options/values.js';
import type { InboxCall } from '../../core/row/entries.js';
import type { TransactionTasks } from '../../core/task.types.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Inbox } from '../store/inbox.js';
import { aboutHandler, aboutTask, newKey, ownTokenOf } from './stored-keys.js';

/** Each call checks all that it can before it sends anything, so that a refusal leaves the transaction usable. */
export function transactionTasks(runtime: Runtime, inbox: Inbox, transaction: unknown): TransactionTasks {
  const { leaseMs, instanceId } = runtime.settings;
  const add = async (
    given: string | undefined,
    call: Omit<InboxCall, 'instanceId'>,
  ): Promise<{ key: string }> => {
    const id = newKey(runtime);
    const key = given ?? id;
    await inbox.add(transaction, {
      id,
      key,
      value: { ...call, instanceId, ownToken: ownTokenOf(runtime, key) },
    });
    return { key };
  };
  return {
    async enqueue(handler, input, options) {
      const { key, delayMs, fields } = aboutHandler(handler, () => copyEnqueueCall(handler, input, options));
      const definition = aboutHandler(handler, () => readEnqueued(fields, leaseMs));
      return add(key, { action: 'enqueue', definition, delayMs });
    },
    async schedule(key, options, command) {
      readKey(key);
      const definition = aboutTask(key, () => readStoredDefinition(copyStoredFields(options), leaseMs));
      return add(key, { action: 'schedule', definition, ...readCommandOptions(command) });
    },
    async unschedule(key, command) {
      return add(readKey(key), { action: 'unschedule', ...readCommandOptions(command) });
    },
  };
}
