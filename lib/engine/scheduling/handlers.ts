import { groupsOf, handlerOf } from '../../core/limits/queues.js';
import { ANY_INSTANCE, EXPIRED } from '../../core/row/row-index.js';
import type { DeclaredHandler } from '../run/declared-task.js';
import type { Decision } from '../store/batch.js';
import { HandlerQueue, type QueueParts } from './handler-queue.js';

/** Passes what polls and writes show of stored tasks to the queue of their handler, if this instance has it. */
export class Handlers {
  private readonly queues = new Map<string, HandlerQueue>();

  constructor(private readonly parts: QueueParts) {}

  get isEmpty(): boolean {
    return this.queues.size === 0;
  }

  get names(): string[] {
    return [...this.queues.keys()];
  }

  get(name: string): HandlerQueue | undefined {
    return this.queues.get(name);
  }

  add(handler: DeclaredHandler): void {
    this.queues.set(handler.name, new HandlerQueue(handler, this.parts));
  }

  start(): void {
    for (const queue of this.queues.values()) queue.start();
  }

  stop(): void {
    for (const queue of this.queues.values()) queue.stop();
  }

  /**
   * Passes a written row on to its handler's queue. Returns true if the row now waits for a handler, in which case the
   * scheduler need not watch it.
   */
  observe(key: string, decision: Decision): boolean {
    const { queue = ANY_INSTANCE } = decision.index;
    for (const notice of decision.notices) {
      if (notice.type === 'stored') this.queues.get(notice.handler)?.observe(key, decision);
      if (notice.type === 'slot-freed') this.queues.get(handlerOf(notice.queue))?.onSlotFreed(key, decision);
    }
    return queue !== ANY_INSTANCE && queue !== EXPIRED;
  }

  /** @param due See `Poll.queues`. */
  onPoll(due: ReadonlyMap<string, number>): void {
    for (const [handler, queue] of this.queues) queue.onPoll(due.get(handler), due.get(groupsOf(handler)));
  }
}
