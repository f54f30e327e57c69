import type { Backend, Commit, Found, Item, Range, Scan } from '../compare-and-set/backend.js';
import { COMMIT, COUNT, READ, SCAN } from './redis-scripts.js';
import type { ScriptRunner } from './script-runner.js';

export class RedisBackend implements Backend {
  /** @param createdAt When our keys were first written. It changes if Redis loses them. */
  constructor(
    private readonly runner: ScriptRunner,
    private readonly warn: (message: string) => void,
    private createdAt: string | undefined,
  ) {}

  arrivalTime(): number {
    return this.runner.arrivalTime();
  }

  async read(ids: string[], isForChange?: boolean): Promise<Found<Item | undefined>> {
    const { now, values } = await this.runner.run(READ, { ids, isForChange });
    return { now, results: values.map(toItem) };
  }

  async commit(commits: Commit[]): Promise<boolean[]> {
    const [createdAt, ...landed] = (await this.runner.run(COMMIT, commits)).values;
    if (createdAt !== this.createdAt) {
      this.createdAt = createdAt;
      this.warn(
        'Redis has lost the data of all tasks: locks, history, pauses, overrides, pending runs and stored tasks. Schedules ' +
          'start again from now. To keep the data over a restart, turn on appendonly; never flush or evict it.',
      );
    }
    return landed.map(Boolean);
  }

  async scan(scans: Scan[]): Promise<Found<string[]>> {
    const { now, values } = await this.runner.run(SCAN, scans);
    const results: string[][] = [];
    for (let at = 0; at < values.length; at += 1 + results.at(-1)!.length)
      results.push(values.slice(at + 1, at + 1 + Number(values[at])));
    return { now, results };
  }

  async count(ranges: Range[]): Promise<number[]> {
    return (await this.runner.run(COUNT, ranges)).values.map(Number);
  }

  /** The client is the app's, and stays open. */
  close(): Promise<void> {
    return this.runner.settled();
  }
}

function toItem(stored: string): Item | undefined {
  const [version = ''] = stored.split(' ', 1);
  return stored === '' ? undefined : { version, value: stored.slice(version.length + 1) };
}
