import { AsyncLocalStorage } from 'node:async_hooks';
import type { Clock } from '../core/clock.js';
import type { Entry, NewInboxEntry } from '../core/row/entries.js';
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
import { type Caller, isManagerInTransaction, notATransaction } from '../stores/app-transaction.js';
import { MemoryConnection } from '../stores/memory/memory.connection.js';
import { commitWith } from './held-entries.js';
import { type OpenTransaction, transact } from './test-transactions.js';

/** The memory store with the SQL store's fence: a stale holder is refused, and no takeover comes between check and commit. */
export class FencedMemoryConnection extends MemoryConnection {
  /** One entry for each transaction that has passed its fence and has not ended. */
  private readonly committing = new Set<{ fence: Fence }>();
  /** Inside `transaction` and `fenced`: what to commit if their work succeeds. */
  private readonly enclosing = new AsyncLocalStorage<{ isOpen: boolean; commits: (() => void)[] }>();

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

  async addToInbox(transaction: unknown, entry: NewInboxEntry, onCommit: () => void): Promise<void> {
    const write = this.prepareForInbox(entry);
    this.atCommit('inTransaction', transaction, () => {
      write();
      onCommit();
    });
  }

  async addCheckpoint(transaction: unknown, entry: Entry<'checkpoint'>): Promise<void> {
    this.atCommit('run.checkpoint', transaction, () => this.putNow(entry));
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

  /**
   * The end of a TypeORM transaction can be seen, and so can that of a run's. With a mock or a function, which is not
   * called, the entry counts as committed at once.
   */
  private atCommit(caller: Caller, transaction: unknown, commit: () => void): void {
    if (Object(transaction) !== transaction) throw notATransaction(caller);
    const scope = this.enclosing.getStore();
    if (isManagerInTransaction(caller, transaction)) commitWith(transaction.queryRunner!, commit);
    else if (scope?.isOpen) scope.commits.push(commit);
    else commit();
  }

  private async behind<T>(fence: Fence, work: (pass: () => void) => Promise<T>): Promise<T> {
    const entry = { fence };
    const scope = { isOpen: true, commits: [] as (() => void)[] };
    try {
      const result = await this.enclosing.run(scope, work, () => {
        fence.assertHeld();
        if (!mayCommit(fence, this.peek(fence.key)?.state ?? {})) throw refuseFence(fence);
        this.committing.add(entry);
      });
      for (const commit of scope.commits) commit();
      return result;
    } finally {
      scope.isOpen = false;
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
