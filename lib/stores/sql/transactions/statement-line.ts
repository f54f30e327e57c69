import { AsyncLocalStorage } from 'node:async_hooks';
import type { QueryRunner } from 'typeorm';

const turns = new AsyncLocalStorage<{ line: StatementLine; isOver: boolean }>();

/**
 * Sends a runner's statements one at a time, in the order of the calls. Our pings and our rollback share the
 * connection with the job's work, and pg has announced that it will stop queueing a query behind another.
 */
export class StatementLine {
  private last: Promise<unknown> = Promise.resolve();
  private waiting = 0;
  private openStreams = 0;

  constructor(runner: QueryRunner) {
    const query = runner.query.bind(runner) as (...args: unknown[]) => Promise<never>;
    const stream = runner.stream.bind(runner);
    runner.query = (...args: unknown[]): Promise<never> => this.join(() => query(...args));
    // A stream holds up no statement, since one that nobody reads may never end, and the rollback would wait for it.
    runner.stream = (...args): ReturnType<typeof stream> =>
      this.join(async () => this.count(await stream(...args)));
  }

  get isEmpty(): boolean {
    return this.waiting + this.openStreams === 0;
  }

  join<T>(send: () => Promise<T>): Promise<T> {
    // A statement waits for the app's subscribers, so one that they send could never have its turn after it.
    const enclosing = turns.getStore();
    if (enclosing?.line === this && !enclosing.isOver) return send();
    const turn = { line: this, isOver: false };
    this.waiting++;
    const sent = this.last
      .then(() => turns.run(turn, send))
      .finally(() => {
        turn.isOver = true;
        this.waiting--;
      });
    this.last = sent.catch(() => {});
    return sent;
  }

  async emptied(): Promise<void> {
    await this.last;
  }

  private count<Stream extends NodeJS.EventEmitter>(stream: Stream): Stream {
    const ends = ['end', 'close'];
    const onEnd = (): void => {
      for (const event of ends) stream.off(event, onEnd);
      this.openStreams--;
    };
    this.openStreams++;
    for (const event of ends) stream.on(event, onEnd);
    return stream;
  }
}
