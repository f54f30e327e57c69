import { countSteps, STEPS_PER_DEADLINE } from '../../../lib/core/store/deadline.js';
import { TaskLockError } from '../../../lib/core/task-lock.error.js';
import type { Host } from './host.js';
import { NO_APP_CODE } from './timeline.js';
import type { World } from './world.js';

/** One call from a host to the store, which may take several round trips. */
export interface Call<T> {
  /** The caller has had its answer or its error. Messages that are on their way still arrive. */
  settled: boolean;
  /** One of its messages was lost or late. */
  wasHit?: boolean;
  resolve(value: T): void;
  reject(error: unknown): void;
}

export type Writes = 'rows' | 'records';

export function unavailable(why: string) {
  return new TaskLockError('STORE_UNAVAILABLE', `The task store failed: ${why}.`);
}

/** The network between one host and the store. */
export class Link {
  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly deadlineMs: number,
  ) {}

  /** Fails the call if it has not settled by the deadline, which is counted as the real stores count it. */
  call<T>(begin: (call: Call<T>) => void) {
    return new Promise<T>((resolve, reject) => {
      const settle = (finish: (result: any) => void) => (result: unknown) => {
        call.settled = true;
        cancelDeadline();
        finish(result);
      };
      const call: Call<T> = { settled: false, resolve: settle(resolve), reject: settle(reject) };
      const cancelDeadline = this.startDeadline(call);
      begin(call);
    });
  }

  /** A call of one round trip. */
  ask<T>(serve: () => T | Promise<T>, writes?: Writes) {
    return this.call<T>((call) =>
      this.request(call, () => {
        if (writes && this.refuses(call, writes)) return undefined;
        const answer = serve();
        this.reply(call, () => call.resolve(answer as T));
        return answer;
      }),
    );
  }

  request(call: Call<unknown>, onServer: () => unknown) {
    // The memory store answers in several steps, which must all be taken before anything else happens.
    const arrive = () => (onServer() instanceof Promise ? undefined : NO_APP_CODE);
    this.transmit(call, 'request', (delayMs) => this.world.timeline.after(delayMs, arrive));
  }

  reply(call: Call<unknown>, onHost: () => void) {
    this.transmit(call, 'reply', (delayMs) =>
      this.host.after(delayMs, () => call.settled || this.host.mayStall(onHost)),
    );
  }

  /** On the server: answers with an error, if it cannot take such a write now. */
  refuses(call: Call<unknown>, writes: Writes) {
    const { now, readOnlyUntil, historyFullUntil } = this.world;
    const why =
      (now < readOnlyUntil && 'it is read-only') ||
      (writes === 'records' && now < historyFullUntil && 'the history is full');
    if (why) this.reply(call, () => this.fail(call, why));
    return Boolean(why);
  }

  private startDeadline(call: Call<unknown>) {
    const { world, host } = this;
    const from = world.now;
    let stepsLeft = STEPS_PER_DEADLINE;
    const setTimer = (ms: number, step: () => void) => host.after(ms, step, 'timer');
    return countSteps(setTimer, this.deadlineMs / STEPS_PER_DEADLINE, () => {
      if (--stepsLeft > 0) return true;
      // After a freeze, the wait for a lost message can outlast the fault that lost it.
      if (call.wasHit) world.ledger.troubles.push({ from, to: world.now });
      this.fail(call, 'no answer');
      return false;
    });
  }

  private transmit(call: Call<unknown>, what: string, deliver: (delayMs: number) => void) {
    const { world, host } = this;
    const { random, now } = world;
    const latencyMs = random.between(0.3, 3);
    const fate =
      (now < host.cutOffUntil && 'lost') ||
      (now < world.downUntil && 'reset') ||
      (now < world.flakyUntil &&
        random.chance(0.15) &&
        random.pick(['lost', 'late', 'reset', 'late and reset']));
    if (!fate) return deliver(latencyMs);

    const lateMs = fate.startsWith('late') ? world.faultMs() * random.next() : 0;
    call.wasHit = true;
    world.troubleFor(Math.max(lateMs, this.deadlineMs), {
      silencesAll: fate === 'reset' && now < world.downUntil,
    });
    world.log?.(host.life.name, `${what} is ${fate}`);
    if (fate.startsWith('late')) deliver(latencyMs + lateMs);
    if (fate.endsWith('reset')) host.after(latencyMs, () => this.fail(call, 'connection reset'));
  }

  private fail(call: Call<unknown>, why: string) {
    if (!call.settled) call.reject(unavailable(why));
  }
}
