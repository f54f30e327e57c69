import { setImmediate as nextTurn } from 'node:timers/promises';
import { DamagedRowError } from '../../core/row/damage.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import type { TaskChange } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { Run } from '../run/run.js';
import { closedError, type Runtime } from '../runtime/runtime.js';
import { Fifo } from './fifo.js';

/** Two batches' worth, so that a claim or a direct call never finds more than that ahead of it. */
export const MAX_KEYS_UNDER_WAY = 400;
/** A row remembers the ids of no more commands than this, and needs them to apply each only once. */
const MAX_UNDER_WAY_PER_KEY = 10;
export const MAX_WAITING_COMMANDS = 250_000;
export const MAX_WAITING_MIB = 256;

export interface GatedCommand<Answer> {
  key: string;
  action: TaskChange['action'];
  /** The JSON that the command keeps in memory while it waits. */
  input?: string;
  /** The line in which it waits. By default each run has one, and outside runs each action has one. */
  line?: string;
  /** Makes all of the command's calls to the store. It must not wait for another command. */
  send(): Promise<Answer>;
}

type LineName = string | Run;

interface Waiting {
  command: GatedCommand<unknown>;
  bytes: number;
  resolve: (answer: unknown) => void;
  reject: (error: unknown) => void;
}

/** The commands for one key. Those under way all have the same `action`. */
interface KeyQueue {
  key: string;
  waiting: Fifo<Waiting>;
  underWay: number;
  action: string;
  /** That of the latest command. */
  line: LineName;
}

/**
 * Lets only a few hundred commands at a time go on to the store, so that a loop of many thousands delays no claim. The
 * others wait here, where they take little memory and the store's deadline does not yet count.
 *
 * They wait in lines that take turns, so an operator's `pause` passes a bulk of `schedule` calls. The commands for one
 * key always keep their order.
 */
export class CommandGate {
  private readonly queues = new Map<string, KeyQueue>();
  /** The line whose turn is next comes first. A key can stand in several lines, and its first turn counts. */
  private readonly lines = new Map<LineName, Fifo<KeyQueue>>();
  private keysUnderWay = 0;
  private waitingCount = 0;
  private waitingBytes = 0;
  /** When the store last answered a command, or when it was given one after having none. */
  private answeredAt = 0;
  private isAwaitingTurn = false;

  constructor(private readonly runtime: Runtime) {}

  /** This runs in the caller's loop and blocks the event loop with it, so it makes only one promise. */
  pass<Answer>(command: GatedCommand<Answer>): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.runtime.closed) throw closedError();
      const { key, action, input, line = Run.around()[0] ?? action } = command;
      const bytes = input === undefined ? 0 : Buffer.byteLength(input);
      let queue = this.queues.get(key);
      // The first of a line is taken even past the limits, so that a bulk cannot lock an operator out.
      if (queue || this.lines.has(line)) this.checkRoom(key, bytes);
      if (this.queues.size === 0) this.answeredAt = this.runtime.clock.monotonic();
      if (!queue) this.queues.set(key, (queue = { key, waiting: new Fifo(), underWay: 0, action, line }));
      queue.line = line;
      queue.waiting.push({ command, bytes, resolve: resolve as (answer: unknown) => void, reject });
      this.waitingCount++;
      this.waitingBytes += bytes;
      if (queue.underWay > 0 || (this.lines.size === 0 && this.keysUnderWay < MAX_KEYS_UNDER_WAY))
        this.startWaiting(queue);
      else this.joinLine(line, queue);
    });
  }

  /** Call after the runtime has closed. */
  refuseWaiting(): void {
    const error = closedError();
    for (const queue of this.queues.values()) this.refuse(queue, error);
  }

  private checkRoom(key: string, bytes: number): void {
    const isTooMany = this.waitingCount >= MAX_WAITING_COMMANDS;
    if (!isTooMany && this.waitingBytes + bytes <= MAX_WAITING_MIB * 2 ** 20) return;
    const limit = isTooMany ? `${MAX_WAITING_COMMANDS} commands` : `${MAX_WAITING_MIB} MiB of inputs`;
    throw new TaskLockError(
      'QUEUE_FULL',
      `Task ${quote(key)} was not changed, because this instance has reached its limit of ${limit} that wait for ` +
        'the store. Await the earlier calls, and make this one again.',
    );
  }

  private joinLine(name: LineName, queue: KeyQueue): void {
    if (!this.lines.has(name)) this.lines.set(name, new Fifo());
    this.lines.get(name)!.push(queue);
  }

  private takeTurns(): void {
    // A line that is set again goes to the end of the map, where this loop meets it once more.
    for (const [name, line] of this.lines) {
      if (this.keysUnderWay === MAX_KEYS_UNDER_WAY) return;
      const queue = line.shift()!;
      this.lines.delete(name);
      if (line.first) this.lines.set(name, line);
      this.startWaiting(queue);
    }
  }

  /** Some actions read before they write, and another action that started beside them could overtake them. */
  private startWaiting(queue: KeyQueue): void {
    while (queue.waiting.first && queue.underWay < MAX_UNDER_WAY_PER_KEY) {
      const { action } = queue.waiting.first.command;
      if (queue.underWay > 0 && action !== queue.action) return;
      if (queue.underWay++ === 0) this.keysUnderWay++;
      queue.action = action;
      void this.send(queue, this.takeFirst(queue));
    }
  }

  private async send(queue: KeyQueue, { command, resolve, reject }: Waiting): Promise<void> {
    let failure: TaskLockError | undefined;
    try {
      resolve(await command.send());
    } catch (error) {
      reject(error);
      if (isTaskLockError(error, 'STORE_UNAVAILABLE') && !(error instanceof DamagedRowError)) failure = error;
    }
    if (failure) this.afterFailure(queue, failure);
    else this.answeredAt = this.runtime.clock.monotonic();
    if (--queue.underWay === 0) this.release(queue);
  }

  /** Without this, each few hundred waiting commands would take a deadline of their own to find the store down. */
  private afterFailure(failed: KeyQueue, error: TaskLockError): void {
    const { clock, settings } = this.runtime;
    this.refuse(failed, error);
    if (this.lines.size === 0 || clock.monotonic() < this.answeredAt + settings.deadlineMs) return;
    for (const queue of this.queues.values()) if (queue.underWay === 0) this.refuse(queue, error);
    this.lines.clear();
  }

  private release(queue: KeyQueue): void {
    this.keysUnderWay--;
    // The key's latest command picks the line, or a `pause` would go to the back of a bulk that has the key too.
    if (queue.waiting.first) this.joinLine(queue.line, queue);
    else this.queues.delete(queue.key);
    if (this.lines.size === 0 || this.isAwaitingTurn) return;
    this.isAwaitingTurn = true;
    // The memory store answers at once, so no timer would fire during a bulk unless the event loop is given a turn.
    const turn = this.waitingCount > MAX_KEYS_UNDER_WAY ? nextTurn() : Promise.resolve();
    void turn.then(() => {
      this.isAwaitingTurn = false;
      this.runtime.detached(() => this.takeTurns());
    });
  }

  private refuse(queue: KeyQueue, error: TaskLockError): void {
    while (queue.waiting.first) this.takeFirst(queue).reject(error);
    if (queue.underWay === 0) this.queues.delete(queue.key);
  }

  private takeFirst(queue: KeyQueue): Waiting {
    const first = queue.waiting.shift()!;
    this.waitingCount--;
    this.waitingBytes -= first.bytes;
    return first;
  }
}
