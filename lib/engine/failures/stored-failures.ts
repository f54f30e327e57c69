// When work has failed and no retry is left, the same commit stores a `failure` entry. The entry's sequence is the time
// from which an instance may take it. An instance with `onFailure` takes one by moving that time a lease ahead, and
// deletes the entry after the call. If the instance dies in between, that time comes, and another instance takes it.
import { ALL_TASKS, type Entry } from '../../core/row/entries.js';
import type { Instance } from '../../core/store/task-store.js';
import { toWholeRecord } from '../../core/views/task-views.js';
import { Loop } from '../runtime/loop.js';
import type { Runtime } from '../runtime/runtime.js';
import type { FailureHook } from './failure-hook.js';

const CALLS_AT_ONCE = 10;
const PAGE_SIZE = 100;
/** With a shorter lease, a brief pause of the calling instance would make another call `onFailure` again. */
const MIN_LEASE_MS = 1000;
const RENEWALS_PER_LEASE = 3;

type Failure = Entry<'failure'>;

export interface StoredFailureParts {
  runtime: Runtime;
  hook: FailureHook;
  /** Whether this instance has the task, or the handler. */
  isOwn(key: string, handler: string | undefined): boolean;
  /**
   * Gives `undefined` when the list cannot be trusted, as just after an outage that may have stopped all heartbeats.
   */
  liveInstances(): Promise<Instance[] | undefined>;
}

/** Takes the failures that wait in the store, and has `onFailure` called for each. */
export class StoredFailures {
  /**
   * Failures up to this time have yet to be looked for. It is a time that the store has reported, because our estimate
   * of its clock could still be before a failure that was just stored.
   */
  private dueUntil?: number;
  private readonly calls = new Set<Promise<void>>();
  /** The ids of the failures that this instance has called `onFailure` for, and has yet to delete. */
  private readonly taken = new Set<string>();
  private isTaking = false;
  private stopped = false;

  constructor(private readonly parts: StoredFailureParts) {}

  /** Whether the poll has to look for failures. */
  get isWanted(): boolean {
    return this.parts.runtime.hooks.onFailure !== undefined && !this.stopped;
  }

  /** Starts to take the failures that are due at the store's time `now`. */
  take(now: number): void {
    const { runtime, hook } = this.parts;
    if (!this.isWanted) return;
    this.dueUntil = now;
    if (this.isTaking) return;
    this.isTaking = true;
    void hook.track(runtime.detached(() => this.takeAll()));
  }

  stop(): void {
    this.stopped = true;
  }

  private async takeAll(): Promise<void> {
    const { runtime } = this.parts;
    const { calls } = this;
    try {
      for (let now; (now = this.dueUntil) !== undefined;) {
        this.dueUntil = undefined;
        for await (const failure of this.findOurs(now)) {
          if (calls.size >= CALLS_AT_ONCE) await Promise.race(calls);
          if (runtime.closed) return;
          const call: Promise<void> = this.deliver(failure).finally(() => calls.delete(call));
          calls.add(call);
        }
      }
    } catch (error) {
      runtime.reportStoreError(error);
    } finally {
      this.isTaking = false;
      // Shutdown waits for this promise, and so for the calls that it has started.
      await Promise.all(calls);
    }
  }

  private async *findOurs(now: number): AsyncGenerator<Failure> {
    const { store } = this.parts.runtime;
    const range = { kind: 'failure', key: ALL_TASKS, before: (now + 1) * 1000, oldestFirst: true } as const;
    for (let from = 0; ;) {
      const page = await store.readEntries({ ...range, from, limit: PAGE_SIZE });
      const isOwn = ({ value }: Failure): boolean => this.parts.isOwn(value.record.key, value.info.handler);
      yield* page.filter(isOwn);
      yield* await this.leftToUs(page.filter((failure) => !isOwn(failure)));
      if (page.length < PAGE_SIZE) return;
      from = page.at(-1)!.sequence + 1;
    }
  }

  /**
   * Of failures of tasks that this instance does not have, gives those that it should report all the same. Apps that
   * share a store should each hear of their own tasks, so a failure is left to any live instance that has both its task
   * and `onFailure`.
   */
  private async leftToUs(failures: Failure[]): Promise<Failure[]> {
    if (failures.length === 0) return [];
    const { store, actor } = this.parts.runtime;
    const others = (await this.parts.liveInstances())?.filter(
      (it) => it.hasOnFailure && it.id !== actor.bootId,
    );
    if (!others) return [];
    if (others.length === 0) return failures;
    const { rows } = await store.read([...new Set(failures.map(({ value }) => value.record.key))], {
      withoutInputs: true,
    });
    // A damaged row may hold anything.
    const hosts = new Map(rows.map(({ key, state }) => [key, Array.isArray(state.hosts) ? state.hosts : []]));
    const hasTask = ({ id, handlers }: Instance, { value: { record, info } }: Failure): boolean =>
      info.handler === undefined
        ? (hosts.get(record.key)?.some((host) => host?.bootId === id) ?? false)
        : handlers.includes(info.handler);
    return failures.filter((failure) => !others.some((instance) => hasTask(instance, failure)));
  }

  private get leaseMs(): number {
    return Math.max(this.parts.runtime.settings.leaseMs, MIN_LEASE_MS);
  }

  /** Takes the failure, calls `onFailure` while renewing its hold on it, and deletes it. Never rejects. */
  private async deliver(failure: Failure): Promise<void> {
    const { runtime, hook } = this.parts;
    const { store } = runtime;
    const { id, value } = failure;
    const renewing = new Loop(runtime, this.leaseMs / RENEWALS_PER_LEASE, async () => {
      // An earlier renewal may have landed although it seemed to fail, so only the store knows the sequence.
      const stored = await store.findEntry(['failure'], id);
      if (stored) await this.extend(stored);
    });
    try {
      const full = value.isSummary ? await store.findEntry(['run'], value.record.id) : undefined;
      const record = toWholeRecord(full?.value ?? value.record);
      if (this.taken.has(id) || !(await this.extend(failure)) || runtime.closed) return;
      this.taken.add(id);
      renewing.start();
      await hook.call(record, value.info);
      await renewing.stop();
      await this.delete(id);
    } catch (error) {
      runtime.reportStoreError(error);
    }
  }

  /** Keeps others from taking the failure for a lease. Says whether it was still as given. */
  private extend(failure: Failure): Promise<boolean> {
    const { store, storeClock } = this.parts.runtime;
    const until = Math.floor(Math.max(storeClock.now() + this.leaseMs, failure.sequence / 1000 + 1));
    // The last three digits stay, because they tell apart the failures of one millisecond.
    return store.moveFailure(failure, until * 1000 + (failure.sequence % 1000));
  }

  /**
   * Tries again in the background until the failure is gone, since it would otherwise be reported again. Never rejects.
   */
  private async delete(id: string): Promise<void> {
    const { runtime } = this.parts;
    if (runtime.closed) return;
    try {
      const stored = await runtime.store.findEntry(['failure'], id);
      if (!stored || (await runtime.store.moveFailure(stored))) return void this.taken.delete(id);
    } catch (error) {
      runtime.reportStoreError(error);
    }
    runtime.setTimer(this.leaseMs / RENEWALS_PER_LEASE, () => void this.delete(id));
  }
}
