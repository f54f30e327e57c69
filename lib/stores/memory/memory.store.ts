import type { Clock } from '../../core/clock.js';
import type { StoreConnection, StoreSettings, TaskStore } from '../../core/task-store.js';
import { MemoryConnection } from './memory.connection.js';

/** Keeps tasks in this process, for tests. Apps that share one behave as a cluster. */
export class MemoryTaskStore implements TaskStore {
  readonly storeKind: string = 'memory';
  private connection?: StoreConnection;

  /** @param clock The store's time. Default: the clock of the first app that uses the store. */
  constructor(private readonly clock?: Clock) {}

  /** @internal */
  async connect(settings: StoreSettings): Promise<StoreConnection> {
    return (this.connection ??= new MemoryConnection(this.clock ?? settings.clock));
  }
}
