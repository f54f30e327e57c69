import type { Readable } from 'node:stream';
import { types } from 'node:util';
import { invalidOption } from '../core/options/values.js';

export type Items<T> = Iterable<T> | AsyncIterable<T>;

/** The items of one `forEach`. */
export class ItemSource<T> {
  readonly isAsync: boolean;
  private readonly iterator: Iterator<T> | AsyncIterator<T>;
  private pulled = 0;

  constructor(private readonly items: Items<T>) {
    const source = items as Partial<Iterable<T> & AsyncIterable<T>> | null | undefined;
    const open: (() => Iterator<T> | AsyncIterator<T>) | undefined =
      source?.[Symbol.asyncIterator] ?? source?.[Symbol.iterator];
    if (typeof open !== 'function') {
      const hint = types.isPromise(items) ? '. Await it first' : '';
      throw invalidOption('The list of items', items, `an array, an iterable or an async iterable${hint}`);
    }
    this.isAsync = open === source?.[Symbol.asyncIterator];
    this.iterator = open.call(items);
  }

  /** Only an array can say so without being asked for another item. */
  get isKnownToBeEmpty(): boolean {
    return Array.isArray(this.items) && this.pulled >= this.items.length;
  }

  next(): IteratorResult<T> {
    this.pulled++;
    return (this.iterator as Iterator<T>).next();
  }

  nextAsync(): Promise<IteratorResult<T>> {
    try {
      return (this.iterator as AsyncIterator<T>).next();
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** For a stop before the end. It lets a generator's `finally` run, and a stream give its connection back. */
  async close(reason: unknown): Promise<void> {
    const stream = this.items as Partial<Readable>;
    // A stream's iterator does nothing before its first item, and waits for the next one before it closes. The error
    // is needed too: TypeORM releases the connection on 'end' or 'error' only.
    if (typeof stream.pipe === 'function' && typeof stream.destroy === 'function') {
      stream.on?.('error', () => {});
      stream.destroy(new Error('The stream was closed before its end.', { cause: reason }));
    }
    await this.iterator.return?.();
  }
}
