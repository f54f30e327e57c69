import type { Clock } from '../core/clock.js';
import { fenceTokens, refuseFence, requiredTokens } from '../core/row/fences.js';
import type { TaskState } from '../core/row/task-row.js';
import type {
  ChangeOptions,
  ChangeStatus,
  ChangeTarget,
  Decide,
  Fence,
  PassFence,
} from '../core/store/task-store.js';
import { MemoryConnection } from '../stores/memory/memory.connection.js';
import { type OpenTransaction, transact } from './test-transactions.js';

/** The memory store with the SQL store's fence: a stale holder is refused, and no takeover comes between check and commit. */
export class FencedMemoryConnection extends MemoryConnection {
  /** One entry for each transaction that has passed its fence and has not ended. */
  private readonly committing = new Set<{ fence: Fence }>();

  constructor(
    clock: Clock,
    private readonly open: OpenTransaction,
  ) {
    super(clock);
  }

  transaction<T>(fence: Fence, work: (manager: unknown) => Promise<T>): Promise<T> {
    return this.behind(fence, (pass) => transact(this.open, work, pass));
  }

  /** There is no table for a statement to lock, so the caller's function for sending one is not called. */
  fenced<T>(fence: Fence, work: (pass: PassFence) => Promise<T>): Promise<T> {
    return this.behind(fence, (pass) => work(async () => pass()));
  }

  override async change(
    targets: ChangeTarget[],
    decide: Decide,
    options?: ChangeOptions,
  ): Promise<ChangeStatus[]> {
    const busy = new Set<string>();
    const statuses = await super.change(
      targets,
      (row, now) => {
        const write = decide(row, now);
        if (!write || !this.movesFenceInUse(row.key, write === 'delete' ? {} : write.state)) return write;
        busy.add(row.key);
        return undefined;
      },
      options,
    );
    // A row that was found due has no holder, and so no fence in use.
    return statuses.map((status, index) =>
      targets[index] && busy.has(targets[index].key) ? 'busy' : status,
    );
  }

  private async behind<T>(fence: Fence, work: (pass: () => void) => Promise<T>): Promise<T> {
    const entry = { fence };
    try {
      return await work(() => {
        fence.assertHeld();
        if (!mayCommit(fence, this.peek(fence.key)?.state ?? {})) throw refuseFence(fence);
        this.committing.add(entry);
      });
    } finally {
      this.committing.delete(entry);
    }
  }

  private movesFenceInUse(key: string, state: TaskState): boolean {
    return [...this.committing].some(({ fence }) => fence.key === key && !mayCommit(fence, state));
  }
}

function mayCommit(fence: Fence, state: TaskState): boolean {
  const tokens = fenceTokens(fence.key, state);
  return requiredTokens(fence).every(([name, token]) => tokens.get(name) === token);
}
