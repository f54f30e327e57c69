import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Fence } from '../../../core/store/task-store.js';
import { quote } from '../../../core/text.js';
import type { FenceTable, ReadRows } from './fence-table.js';
import type { PoolerFallback } from './pooled-fence.js';
import { randomMark } from './signature.js';

/** What the store's own connection can see of a transaction on someone else's. */
export interface Onlooker {
  /** Whether an open transaction has the lock that the statement with this mark takes. */
  seesLock(mark: string): Promise<boolean>;
  read: ReadRows;
  /** Behind a pooler, where the store's connection may be waiting for the very one that the transaction holds. */
  fallback?: PoolerFallback;
}

/**
 * Has the caller send the fence's statement, and then looks for its effect. That `send` resolves proves nothing: it
 * may have sent nothing, hidden an error, or used a connection that commits each statement.
 */
export async function sendFence(
  table: FenceTable,
  fence: Fence,
  send: (sql: string) => unknown,
  onlooker: Onlooker,
): Promise<void> {
  const mark = randomMark();
  const { fallback } = onlooker;
  const checked = async (sending: () => unknown): Promise<unknown> => {
    try {
      return await sending();
    } catch (error) {
      // Each library reports the statement's failure in its own way, so the store is asked.
      const asking = table.assertStillHeld(
        fence,
        (text) => onlooker.read(text).catch(() => undefined),
        error,
      );
      await (fallback?.waitBriefly(asking) ?? asking);
      throw error;
    }
  };
  const look = async (): Promise<boolean> => {
    const isSeen = await onlooker.seesLock(mark);
    // Second, since the token stands only from the lock on. The lock alone could be the next holder's.
    await table.assertStillHeld(fence, onlooker.read);
    return isSeen;
  };
  fence.assertHeld();
  const result = await checked(() => table.sendStatement(fence, mark, send));
  const sent = { mark, result, send: (sql: string) => checked(() => send(sql)) };
  const isLocked = await (fallback?.lookOrConfirm(look, sent) ?? look());
  fence.assertHeld();
  if (isLocked) return;
  throw new TaskLockError(
    'UNSUPPORTED',
    `The fence of task ${quote(fence.key)} guards nothing, because no open transaction in the store's database ` +
      'has run its statement. The function given to fence must send it through the transaction, not the client ' +
      'or pool around that, return the promise, and let its error through.',
  );
}
