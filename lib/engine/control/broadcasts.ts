import { setMaxListeners } from 'node:events';
import type { Draft } from '../../core/machine/draft.js';
import { reapExpired } from '../../core/machine/leases/lease.js';
import { broadcastPrefix, expireOffer, offer } from '../../core/machine/work/broadcast.js';
import { MAX_INPUT_KIB, toJson } from '../../core/options/json.js';
import { readHandlerName } from '../../core/options/stored-options.js';
import { invalidOption, readFields } from '../../core/options/values.js';
import type { TaskRow } from '../../core/row/task-row.js';
import type { RunRecord } from '../../core/run.types.js';
import type { Instance } from '../../core/store/task-store.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { settledDraft, toRunRecord } from '../../core/views/task-views.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Heartbeat } from '../scheduling/heartbeat.js';
import type { Offers } from '../scheduling/offers.js';
import type { Batcher } from '../store/batcher.js';
import { keepsBeingDeleted } from '../store/request-queue.js';
import type { RowWatch } from '../store/row-watch.js';
import type { CommandGate } from './command-gate.js';
import type { RecordReader } from './record-reader.js';
import { isSignal } from './waiting.js';

/** An instance has a lease and this many polls to take an offer. */
const POLLS_PER_OFFER = 2;

interface BroadcastParts {
  runtime: Runtime;
  gate: CommandGate;
  batcher: Batcher;
  heartbeat: Heartbeat;
  rowWatch: RowWatch;
  offers: Offers;
  records: RecordReader;
}

/** One instance's part of a broadcast, as its caller last saw it. */
interface Awaited {
  key: string;
  bootId: string;
  isOffered: boolean;
  isExpired: boolean;
}

/** The caller's side of `broadcast`: it makes the offers, and waits for their records. */
export class Broadcasts {
  private readonly awaited = new Set<Awaited>();
  private isReviewPlanned = false;

  constructor(private readonly parts: BroadcastParts) {}

  async send(name: unknown, value: unknown, options: unknown = {}): Promise<RunRecord[]> {
    const handler = readHandlerName(name);
    const input = value === undefined ? undefined : toJson('input', value, MAX_INPUT_KIB);
    const { signal } = readFields("broadcast's options", options, ['signal']);
    if (signal !== undefined && !isSignal(signal)) throw invalidOption('signal', signal, 'an AbortSignal');
    signal?.throwIfAborted();
    const targets = await this.findTargets(handler);
    signal?.throwIfAborted();

    // The waits share a signal of their own, so that all end when one fails, and the caller's gets only one listener.
    const waits = new AbortController();
    const onAbort = (): void => waits.abort(signal!.reason);
    setMaxListeners(0, waits.signal);
    signal?.addEventListener('abort', onAbort);
    try {
      return await Promise.all(
        targets.map(async (target) => {
          const key = await this.offerTo(target, handler, input);
          return this.awaitAnswer(
            { key, bootId: target.id, isOffered: true, isExpired: false },
            waits.signal,
          );
        }),
      );
    } finally {
      signal?.removeEventListener('abort', onAbort);
      waits.abort();
    }
  }

  private async findTargets(handler: string): Promise<Instance[]> {
    const { heartbeat, rowWatch } = this.parts;
    const refuse = (code: TaskLockError['code'], why: string): TaskLockError =>
      new TaskLockError(code, `The broadcast of ${quote(handler)} was not sent: ${why}`);
    const live = rowWatch.stopped ? undefined : await heartbeat.readInstances();
    if (rowWatch.stopped) throw refuse('SHUTTING_DOWN', 'the app is shutting down.');
    if (!live) {
      throw refuse(
        'STORE_UNAVAILABLE',
        "this instance's heartbeat has lately lapsed, so the store may not list all that are live. Try again after a leaseMs.",
      );
    }
    // During its boot, an instance is not listed yet.
    const all = [...live.rows.filter(({ id }) => id !== heartbeat.instance.id), heartbeat.instance];
    const targets = all.filter(({ handlers }) => handlers.includes(handler));
    if (targets.length > 0) return targets.sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
    throw refuse('NO_INSTANCE', 'no live instance has that @TaskHandler. Start one, or check its spelling.');
  }

  private async offerTo(
    { id, name: instanceId }: Instance,
    handler: string,
    input?: string,
  ): Promise<string> {
    const { runtime, gate, batcher, offers, rowWatch } = this.parts;
    const { leaseMs, pollMs } = runtime.settings;
    // That makes 50 characters, which is all that the Java scheduler's table has room for.
    const key = broadcastPrefix(id) + runtime.random.newId().slice(-19);
    const request = { handler, input, instanceId, forMs: leaseMs + POLLS_PER_OFFER * pollMs };
    const send = (): Promise<unknown> =>
      batcher.submit({ key, create: true, step: (draft) => offer(draft, request) });
    if (typeof (await gate.pass({ key, action: 'trigger', input, send })) === 'string')
      throw keepsBeingDeleted(key);
    // Our own part must not wait for a poll, since a caller in a start-up hook holds the first one back.
    if (!rowWatch.stopped) offers.take(key);
    return key;
  }

  private async awaitAnswer(awaited: Awaited, signal: AbortSignal): Promise<RunRecord> {
    const { runtime, rowWatch, records } = this.parts;
    const { key } = awaited;
    let last: TaskRow | undefined;
    const isMet = (row: TaskRow | undefined, now: number): boolean => {
      if (!(last = row)) return true;
      awaited.isOffered = row.state.broadcast?.isOffered === true;
      awaited.isExpired = !settledDraft(row, now, runtime.actor).state.holder;
      return !row.state.holder;
    };
    this.awaited.add(awaited);
    this.planReview();
    const end = await rowWatch.until({ key, isMet, signal }).finally(() => this.awaited.delete(awaited));
    if (end === 'shutdown') {
      throw new TaskLockError(
        'SHUTTING_DOWN',
        'The app is shutting down, and no longer waits for its broadcast. The other instances still run it.',
      );
    }
    const answer = last?.state.broadcast?.answer;
    if (answer) return toRunRecord(answer);
    // The row is deleted some minutes after its run, and we may have been cut off for that long.
    const [recorded] = await records.history(key).catch(() => []);
    if (recorded) return recorded;
    throw new TaskLockError(
      'UNKNOWN_TASK',
      `The broadcast's row ${quote(key)} was deleted before it was read.`,
    );
  }

  private planReview(): void {
    const { runtime } = this.parts;
    if (this.isReviewPlanned || this.awaited.size === 0) return;
    this.isReviewPlanned = true;
    const review = async (): Promise<void> => {
      await this.review().catch((error: unknown) => runtime.reportStoreError(error));
      this.isReviewPlanned = false;
      this.planReview();
    };
    runtime.setTimer(runtime.settings.pollMs, () => void review(), 'routine');
  }

  /**
   * Withdraws the offers to instances that have left, which would otherwise take a lease to run out. It also reaps the
   * leases that have, since no instance may be polling.
   */
  private async review(): Promise<void> {
    const { heartbeat, batcher } = this.parts;
    const awaited = [...this.awaited];
    const live = awaited.some(({ isOffered }) => isOffered) ? await heartbeat.readLiveness() : undefined;
    const isGone = (bootId: string): boolean =>
      bootId !== heartbeat.instance.id && live?.bootIds.has(bootId) === false;
    const over = awaited.filter(
      ({ isOffered, isExpired, bootId }) => isExpired || (isOffered && isGone(bootId)),
    );
    // The batcher reports its own errors.
    await Promise.allSettled(over.map(({ key }) => batcher.submit({ key, step: withdrawOffer })));
  }
}

function withdrawOffer(draft: Draft): void {
  expireOffer(draft);
  reapExpired(draft);
}
