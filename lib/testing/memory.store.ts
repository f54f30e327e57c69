import type { Clock } from '../core/clock.js';
import { handlerOf, isGroupQueue } from '../core/limits/queues.js';
import { ANY_INSTANCE } from '../core/row/row-index.js';
import type {
  Poll,
  PollRequest,
  StoreConnection,
  StoreSettings,
  TaskStore,
} from '../core/store/task-store.js';
import { invalidOption, readFields } from '../core/options/values.js';
import type { TaskRun } from '../engine/run/task-run.js';
import { aheadUnder, BY, toQueued } from '../stores/compare-and-set/layout.js';
import { toPlace } from '../stores/compare-and-set/limit-items.js';
import { FencedMemoryConnection } from './fenced-memory.connection.js';
import { ManualClock } from './manual-clock.js';
import { type OpenTransaction, readTransaction } from './test-transactions.js';

export interface MemoryTaskStoreOptions {
  /** The store's time. Default: the clock of the first app that uses the store. */
  clock?: Clock;
  /**
   * Opens the transaction of `run.transaction`: `(work) => dataSource.transaction(work)`, or a function that hands `work` a
   * mock. Default: `work` gets a manager whose methods throw.
   */
  transaction?: TaskRun['transaction'];
}

/** Keeps tasks in this process, for tests. Apps that share one behave as a cluster. */
export class MemoryTaskStore implements TaskStore {
  readonly storeKind: string = 'memory';
  private readonly clock?: Clock;
  private readonly open: OpenTransaction;
  private connection?: StoreConnection;

  /** @param options A clock stands for `{ clock }`. */
  constructor(options: Clock | MemoryTaskStoreOptions = {}) {
    const given = isClock(options) ? { clock: options } : options;
    const { clock, transaction } = readFields('the options of MemoryTaskStore', given, [
      'clock',
      'transaction',
    ]);
    if (clock !== undefined && !isClock(clock)) throw invalidOption('clock', clock, 'a ManualClock');
    this.clock = clock;
    this.open = readTransaction(transaction);
  }

  /** @internal */
  async connect(settings: StoreSettings): Promise<StoreConnection> {
    const clock = this.clock ?? settings.clock;
    this.connection ??=
      clock instanceof ManualClock
        ? new ManualConnection(clock, this.open)
        : new FencedMemoryConnection(clock, this.open);
    return this.connection;
  }
}

function isClock(value: unknown): value is Clock {
  return typeof (value as Partial<Clock> | null)?.now === 'function';
}

/** A manual clock holds polls and heartbeats back while nothing is due, which the store has to allow for. */
class ManualConnection extends FencedMemoryConnection {
  constructor(
    private readonly manualClock: ManualClock,
    open: OpenTransaction,
  ) {
    super(manualClock, open);
  }

  /** Has the clock stop where a later poll will find something. */
  override async poll(request: PollRequest): Promise<Poll> {
    const poll = await super.poll(request);
    const queues = [ANY_INSTANCE, ...(request.queues ?? [])];
    const next = this.memory.scan(queues.map((queue) => ({ ...aheadUnder(BY.queue, queue), limit: 1 })));
    const lines = queues.filter(isGroupQueue).map((queue) => aheadUnder(BY.line, handlerOf(queue)));
    const places = this.memory.scan(lines.map((line) => ({ ...line, limit: 1 })));
    const times = [
      ...places.results.flat().map((entry) => toPlace(entry).at),
      ...next.results.flat().map((entry) => toQueued(entry).wakeAt),
      ...poll.rows.map(({ tidyAt = Infinity }) => tidyAt),
      Math.floor((poll.firstFailure ?? Infinity) / 1000),
    ];
    for (const time of times) if (time > poll.now) this.manualClock.timers.stopAt(Math.ceil(time));
    return poll;
  }

  /** Stands still while the heartbeats are held back, so that no instance looks dead for that. */
  protected override heartbeatTime(now: number): number {
    return now - this.manualClock.timers.restedMs;
  }
}
