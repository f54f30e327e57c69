// On SQLite TypeORM gives the whole app one query runner on one connection. A request's write would join an open
// `run.transaction`, and be lost with its rollback. So that transaction reserves the runner, and other callers wait.
// A second connection would not do: the driver waits for the write lock by blocking the event loop.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { DataSource, QueryRunner } from 'typeorm';
import { withDeadline } from '../../../core/store/deadline.js';
import { TaskLockError } from '../../../core/task-lock.error.js';
import { quote } from '../../../core/text.js';
import type { SqliteHandle } from '../database/sqlite.database.js';
import { SerialQueue } from '../serial-queue.js';

/** How long the calls that have waited go on waiting for one of the app's transactions, which may need one of them. */
const APP_TRANSACTION_MS = 1000;

type State = Pick<QueryRunner, 'isTransactionActive' | 'data'>;

interface Terms {
  key: string;
  leaseMs: number;
  handle: SqliteHandle;
  /** Called between two calls that have waited, so that their transactions starve no renewal. */
  letStoreIn(): void;
}

export interface Reservation {
  /** From then on, a transaction that is open on the runner is someone else's. */
  readonly hasEnded: boolean;
  /** Calls `transact`, whose async context may use the runner, and ends the reservation after it at the latest. */
  use<T>(transact: () => Promise<T>): Promise<T>;
}

interface Holder extends Terms {
  /** What other callers see of the runner. If `save` saw a transaction, it would not open one of its own. */
  outside: State;
  dataBefore: State['data'];
  /** When the calls that waited first found the app's current transaction open. */
  appTransactionSeenAt?: number;
  ended: Promise<void>;
  end: () => void;
}

const byRunner = new WeakMap<QueryRunner, SharedRunner>();

export class SharedRunner {
  private readonly context = new AsyncLocalStorage<Holder>();
  private readonly resumptions = new SerialQueue();
  private holder?: Holder;
  private running = 0;
  private waiting = 0;

  private constructor(readonly runner: QueryRunner) {
    this.divideState();
    this.intercept('query');
    this.intercept('startTransaction');
  }

  /** TypeORM makes a new runner when a DataSource is opened again, so do not keep the result. */
  static of(app: DataSource): SharedRunner {
    const runner = app.createQueryRunner();
    if (!byRunner.has(runner)) byRunner.set(runner, new SharedRunner(runner));
    return byRunner.get(runner)!;
  }

  /** A call that is under way may still be waiting for a subscriber, and would land in a transaction that began now. */
  get isIdle(): boolean {
    return !this.holder && this.running === 0 && this.waiting === 0;
  }

  /** How many transactions are open, one inside the other. */
  get depth(): number {
    return Reflect.get(this.runner, 'transactionDepth') as number;
  }

  /** Whether a call is under way, or more than `depth` transactions are open. */
  isBusyBeyond(depth: number): boolean {
    return this.running > 0 || this.depth > depth;
  }

  /** The runner must be idle, and in no transaction. */
  reserve(terms: Terms): Reservation {
    let resolve!: () => void;
    const hasEnded = (): boolean => this.holder !== holder;
    const holder: Holder = {
      ...terms,
      outside: { isTransactionActive: false, data: this.runner.data },
      dataBefore: this.runner.data,
      ended: new Promise((settle) => (resolve = settle)),
      end: () => {
        if (!hasEnded()) this.holder = undefined;
        resolve();
      },
    };
    this.holder = holder;
    return {
      get hasEnded() {
        return hasEnded();
      },
      use: (transact) => this.context.run(holder, transact).finally(holder.end),
    };
  }

  /** The work calls through its private view of the runner, or else from its own async context. */
  private holderAgainst(receiver: unknown): Holder | undefined {
    return receiver === this.runner && this.context.getStore() !== this.holder ? this.holder : undefined;
  }

  private divideState(): void {
    const actual: State = { isTransactionActive: this.runner.isTransactionActive, data: this.runner.data };
    const stateFor = (receiver: unknown): State => this.holderAgainst(receiver)?.outside ?? actual;
    // The subscribers that TypeORM calls after the COMMIT or ROLLBACK may be waiting for another caller.
    const endIfOver = (): void => {
      if (!actual.isTransactionActive && !this.holder?.handle.inTransaction) this.holder?.end();
    };
    for (const name of ['isTransactionActive', 'data'] as const) {
      Object.defineProperty(this.runner, name, {
        get() {
          return stateFor(this)[name];
        },
        set(value: unknown) {
          Reflect.set(stateFor(this), name, value);
          if (name === 'isTransactionActive') endIfOver();
        },
      });
    }
  }

  private intercept(name: 'query' | 'startTransaction'): void {
    const method = Reflect.get(this.runner, name) as (...args: unknown[]) => Promise<unknown>;
    const call = async (receiver: unknown, args: unknown[]): Promise<unknown> => {
      const holder = this.holderAgainst(receiver);
      if (holder) {
        this.waiting++;
        try {
          await this.waitFor(holder);
        } finally {
          this.waiting--;
        }
      }
      this.running++;
      try {
        return await method.apply(receiver, args);
      } finally {
        this.running--;
      }
    };
    Reflect.set(this.runner, name, function (this: unknown, ...args: unknown[]) {
      return call(this, args);
    });
  }

  private async waitFor(holder: Holder): Promise<void> {
    // `save` keeps its option `data` on the runner, where the next caller would overwrite it.
    const { data } = holder.outside;
    holder.outside.data = holder.dataBefore;
    await withDeadline(holder.ended, holder.leaseMs).catch(() => Promise.reject(waitedTooLong(holder)));
    await this.resumptions.add(() => this.awaitTurn(holder));
    if (data !== holder.dataBefore) this.runner.data = data;
  }

  /** TypeORM mixes up transactions that overlap on its one runner, so calls that have piled up go on one by one. */
  private async awaitTurn(holder: Holder): Promise<void> {
    for (;;) {
      const wasFree = !this.runner.isTransactionActive;
      holder.letStoreIn();
      await nextTurn();
      if (wasFree && !this.runner.isTransactionActive) break;
      holder.appTransactionSeenAt ??= performance.now();
      if (performance.now() - holder.appTransactionSeenAt >= APP_TRANSACTION_MS) return;
      await sleep(1);
    }
    holder.appTransactionSeenAt = undefined;
  }
}

function waitedTooLong({ key, leaseMs }: Terms): TaskLockError {
  return new TaskLockError(
    'STORE_UNAVAILABLE',
    `This query was not sent: a run.transaction of task ${quote(key)} has kept SQLite's one connection for over ` +
      `${leaseMs} ms. Its work must be short, and must not wait for a query that was started outside it.`,
  );
}
