import { performance } from 'node:perf_hooks';
import { DeadlineError, withDeadline } from '../../core/store/deadline.js';
import { withoutRequest } from '../../core/store/driver-error.js';
import { StoreClock } from '../../core/store/store-clock.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import { FORMAT_VERSION } from '../../core/row/task-row.js';
import { quote, toRunError } from '../../core/text.js';
import type { Evaluator } from './redis-client.js';
import type { Script } from './redis-scripts.js';

export interface Reply {
  /** The server's time when the script began. */
  now: number;
  /** An empty string stands for nothing. */
  values: string[];
}

const REMEDIES: [symptom: RegExp, remedy: string][] = [
  [/READONLY/, 'Point the client at the primary.'],
  [/\bOOM\b/, 'Free some memory or raise maxmemory. The history option limits what tasks use.'],
  [/client is closed/, 'Connect the client before the app starts, and close it after the app has stopped.'],
  [
    /enableOfflineQueue|client is offline/,
    'The client is not connected, and has no offline queue. At boot, wait until it is ready before passing it on.',
  ],
  [/subscriber mode|only \(P\S*\)SUBSCRIBE/, 'Give the store a client that subscribes to nothing.'],
  [/NOPERM|\bACL\b/, 'Let the Redis user run scripts, TIME, and hash and sorted-set commands on our keys.'],
];

/** The first reply tells us the server's time, and the second how long our requests are held back. */
const MAX_SENDINGS = 4;

/** Runs each script under a deadline that both sides keep: we stop waiting at it, and the server refuses after it. */
export class ScriptRunner {
  private readonly pending = new Set<Promise<unknown>>();
  /** Until the first reply it makes every request late. */
  private readonly serverClock = new StoreClock(() => performance.now());
  /**
   * node-redis writes in a later turn of the event loop, so the app's synchronous work can hold a request back. If that
   * happened to the last one, the next gets a deadline that is as much later, or it might never arrive in time.
   */
  private heldBackMs = 0;
  /** For the last two requests, the server's time as each arrived minus our monotonic time as it was sent. */
  private arrivalOffsets = [Infinity];

  constructor(
    private readonly evaluator: Evaluator,
    private readonly keys: string[],
    private readonly deadlineMs: number,
  ) {}

  async run(script: Script, input: object = {}): Promise<Reply> {
    const reply = this.send(script, input);
    this.pending.add(reply);
    try {
      return await reply;
    } finally {
      this.pending.delete(reply);
    }
  }

  /** By the quicker of two requests, because one alone may have been held up. */
  arrivalTime(): number {
    return Math.floor(performance.now() + Math.min(...this.arrivalOffsets));
  }

  async settled(): Promise<void> {
    await Promise.allSettled(this.pending);
  }

  private async send(script: Script, input: object): Promise<Reply> {
    const json = JSON.stringify(input);
    // A request that is late by the server's clock but not by ours had a stale estimate of that clock, which its reply corrects.
    for (let sendings = 0; sendings < MAX_SENDINGS; sendings++) {
      const sentAt = performance.now();
      const lateAt = sentAt + this.heldBackMs + this.deadlineMs;
      const [micros, verdict, ...values] = await this.evaluate(script, json, lateAt);
      const serverTime = Number(micros) / 1000;
      this.serverClock.observe(serverTime, sentAt);
      this.arrivalOffsets = [serverTime - sentAt, this.arrivalOffsets[0]!];
      const travelMs = serverTime - this.serverClock.now(sentAt);
      this.heldBackMs = travelMs > this.deadlineMs / 2 ? travelMs : 0;
      if (verdict === 'ok') return { now: Math.floor(serverTime), values };
      if (verdict === 'other-format') throw this.otherFormat(values[0]);
    }
    throw this.timedOut();
  }

  /** @param lateAt From when the server refuses the request, on our monotonic clock. */
  private async evaluate(script: Script, json: string, lateAt: number): Promise<string[]> {
    const args = [String(Math.max(0, Math.floor(this.serverClock.now(lateAt)))), json];
    try {
      const reply = await this.awaitReply(this.evaluator.bySha(script.sha, this.keys, args), lateAt).catch(
        (error: unknown) => {
          // A restart, a failover and SCRIPT FLUSH all empty the server's cache. Sending the source fills it.
          if (!toRunError(error).message.startsWith('NOSCRIPT')) throw error;
          return this.awaitReply(this.evaluator.bySource(script.source, this.keys, args), lateAt);
        },
      );
      // Whether the client is set to give numbers, strings or buffers.
      return (reply as unknown[]).map(String);
    } catch (cause) {
      if (cause instanceof DeadlineError) throw this.timedOut();
      const { name, message } = toRunError(cause);
      const remedy = REMEDIES.find(([symptom]) => symptom.test(message))?.[1];
      throw new TaskLockError(
        'STORE_UNAVAILABLE',
        `Redis failed with ${quote(message || name)}. ${remedy ?? 'Check the server and the connection to it.'}`,
        { cause: withoutRequest(cause) },
      );
    }
  }

  /** Never gives up before `lateAt`, or the server could still apply a write that the caller was told had failed. */
  private async awaitReply<T>(reply: Promise<T>, lateAt: number, waitMs = this.deadlineMs): Promise<T> {
    try {
      return await withDeadline(reply, waitMs);
    } catch (error) {
      if (!(error instanceof DeadlineError)) throw error;
      // Otherwise only a reply resets this. While the server is silent, each later call would keep the lengthened
      // deadline and take that much longer to fail.
      this.heldBackMs = 0;
      const leftMs = lateAt - performance.now();
      if (leftMs <= 0) throw error;
      return this.awaitReply(reply, lateAt, leftMs);
    }
  }

  private timedOut(): TaskLockError {
    return new TaskLockError(
      'STORE_UNAVAILABLE',
      `Redis did not answer within ${this.deadlineMs} ms. Check that it is up, and that the client is connected ` +
        'and is not used for blocking commands.',
    );
  }

  private otherFormat(found: string | undefined): TaskLockError {
    const remedy =
      Number.parseInt(found ?? '') < FORMAT_VERSION
        ? 'An older release has written them, as it does when Redis has lost its data. Stop its instances, and restart this one.'
        : 'Upgrade nestjs-task-lock, or give RedisTaskStore another prefix.';
    const message =
      `The tasks at ${quote(this.keys[0])} in Redis are in format ${quote(found)}, and this release reads only ` +
      `format ${FORMAT_VERSION}. ${remedy}`;
    return new TaskLockError('STORE_UNAVAILABLE', message, {
      cause: new TaskLockError('BAD_SCHEMA', message),
    });
  }
}

/** At boot, a format that we cannot read is not an outage to wait out. */
export function asBootError(error: unknown): unknown {
  return isTaskLockError(error) && isTaskLockError(error.cause, 'BAD_SCHEMA') ? error.cause : error;
}
