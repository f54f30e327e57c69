// Real Nest apps on the memory store and a manual clock. Apps of one test share both, and so form a cluster.
import { afterEach, beforeEach } from '@jest/globals';
import type { ModuleMetadata } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { Test, type TestingModule } from '@nestjs/testing';
import { TaskLockModule, type TaskLockOptions, TaskLockService, TaskManager } from 'nestjs-task-lock';
import type { TimerKind } from '../../lib/core/clock.js';
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import type { EntryKind } from '../../lib/core/row/entries.js';
import { idsOfRow } from '../../lib/stores/compare-and-set/change-rows.js';
import type { MemoryBackend } from '../../lib/stores/memory/memory.backend.js';
import { entryId } from '../../lib/stores/compare-and-set/layout.js';
import type { StoreConnection, StoreSettings } from '../../lib/core/store/task-store.js';
import { TASK_LOCK_CLOCK, TASK_LOCK_STORE } from '../../lib/nest/settings/tokens.js';
import { MemoryTaskStore } from '../../lib/testing/memory.store.js';
import { ManualClock } from '../../lib/testing/manual-clock.js';

export const START = Date.UTC(2030, 0, 1);
export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

class CountingClock extends ManualClock {
  readonly pending = new Set<object>();

  override setTimer(delayMs: number, callback: () => void, kind?: TimerKind) {
    const timer = {};
    this.pending.add(timer);
    const cancel = super.setTimer(delayMs, () => (this.pending.delete(timer), callback()), kind);
    return () => (this.pending.delete(timer), cancel());
  }
}

/** Counts its connections, and can be made to fail. */
class WatchedStore extends MemoryTaskStore {
  connections = 0;
  down = false;
  /** The name of each method that was called. */
  readonly calls: string[] = [];
  /** How many items and index entries it has read. */
  found = 0;
  /** How many characters it has been given to write. */
  written = 0;
  /** Called when a method has done its work, before its caller hears of that. */
  afterCall?: (name: string) => void;
  private inner: any;

  /** What the store holds of one kind, for all keys. */
  entries(kind: EntryKind) {
    const items: [string, { value: string }][] = [...this.inner.memory.items];
    return items.filter(([id]) => id.startsWith(entryId(kind, ''))).map(([, { value }]) => JSON.parse(value));
  }

  /** The characters of the key's row, with its inputs. */
  sizeOf(key: string): number {
    return idsOfRow(key).reduce((sum, id) => sum + (this.inner.memory.items.get(id)?.value.length ?? 0), 0);
  }

  override async connect(settings: StoreSettings) {
    const inner = await super.connect(settings);
    if (!this.inner) this.measure((this.inner = inner)['memory']);
    this.connections++;
    const call = async (name: string, args: unknown[]) => {
      this.calls.push(name);
      if (name === 'close') this.connections--;
      else if (this.down) throw new TaskLockError('STORE_UNAVAILABLE', 'The store is down.');
      const answer = inner[name](...args);
      this.afterCall?.(name);
      return answer;
    };
    return new Proxy({} as StoreConnection, {
      get: (_, name: string) => inner[name] && ((...args) => call(name, args)),
    });
  }

  private measure(backend: MemoryBackend) {
    const read = backend.read.bind(backend);
    const scan = backend.scan.bind(backend);
    const commit = backend.commit.bind(backend);
    const counted = (answer) => ((this.found += answer.results.flat().length), answer);
    backend.read = (ids) => counted(read(ids));
    backend.scan = (scans) => counted(scan(scans));
    backend.commit = (commits) => {
      for (const { value = '' } of commits.flatMap(({ writes }) => writes)) this.written += value.length;
      return commit(commits);
    };
  }
}

export let clock: CountingClock;
export let store: WatchedStore;
/** Warnings and errors, as `level: message`. */
export let logs: string[];
export let stacks: string[];
let apps: TestingModule[];

beforeEach(() => {
  clock = new CountingClock(START, { patienceMs: 200 });
  store = new WatchedStore();
  [logs, stacks, apps] = [[], [], []];
});

afterEach(async () => {
  for (const app of apps) await app.close().catch(() => {});
});

const logger = {
  log() {},
  warn: (message, context) => context === 'TaskLock' && logs.push(`warn: ${message}`),
  error(message, stack) {
    logs.push(`error: ${message}`);
    if (stack) stacks.push(stack);
  },
};

export interface SetUp extends ModuleMetadata {
  options?: TaskLockOptions;
  /** Leaves the choice of the store to the module. */
  ownStore?: boolean;
}

/** `imports` replaces the default, which is `ScheduleModule` and ours. */
export async function compile({ options, ownStore, imports, ...metadata }: SetUp = {}) {
  const builder = Test.createTestingModule({
    imports: imports ?? [ScheduleModule.forRoot(), TaskLockModule.forRoot(options)],
    ...metadata,
  });
  builder.setLogger(logger).overrideProvider(TASK_LOCK_CLOCK).useValue(clock);
  if (!ownStore) builder.overrideProvider(TASK_LOCK_STORE).useValue(store);
  const app = await builder.compile();
  apps.push(app);
  return app;
}

export async function boot(setUp: SetUp = {}) {
  const app = await (await compile(setUp)).init();
  return { app, manager: app.get(TaskManager), locks: app.get(TaskLockService) };
}

/** A provider named `Jobs`, whose method `run` has the decorators, outermost first. */
export function jobs(decorators: unknown[], body: (...args: any[]) => unknown = () => {}) {
  class Jobs {
    async run(...args: unknown[]) {
      return body.apply(this, args);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Jobs.prototype, 'run');
  const decorated = Reflect.decorate(decorators as MethodDecorator[], Jobs.prototype, 'run', descriptor);
  Object.defineProperty(Jobs.prototype, 'run', decorated);
  return Jobs;
}

/** Work that lasts until `finish`, and says when it has begun. */
export function gate() {
  let finish: () => void;
  let begin: () => void;
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const begun = new Promise<void>((resolve) => (begin = resolve));
  return { begun, finish, work: () => (begin(), finished) };
}

export function refusal(code: string, ...parts: string[]) {
  const escaped = parts.map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return { name: 'TaskLockError', code, message: expect.stringMatching(new RegExp(escaped.join('.*'))) };
}
