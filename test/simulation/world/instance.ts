import { type HandlerSettings, resolveHandler } from '../../../lib/core/options/stored-options.js';
import { isTaskLockError } from '../../../lib/core/task-lock.error.js';
import {
  type LockTerms,
  resolveLockOptions,
  resolveTaskOptions,
} from '../../../lib/core/options/task-options.js';
import type { TaskEvent } from '../../../lib/core/task.types.js';
import type { TaskRun } from '../../../lib/engine/run/task-run.js';
import { Engine } from '../../../lib/engine/engine.js';
import type { DeclaredHandler, DeclaredTask } from '../../../lib/engine/run/declared-task.js';
import { resolveEngineSettings } from '../../../lib/engine/runtime/settings.js';
import { isBroadcastKey } from './broadcasts.js';
import { Connection } from './connection.js';
import { Host } from './host.js';
import { Job } from './job.js';
import type { Life } from './ledger.js';
import { randomDefinition, schedule } from './scheduling.js';
import { transact } from './transactions.js';
import type { World } from './world.js';

const DAY_MS = 86_400_000;

/** An app: a real engine on a simulated host. */
export class Instance {
  readonly life: Life;
  readonly host: Host;
  readonly engine: Engine;
  readonly connection: Connection;
  private readonly tasks: DeclaredTask[];
  private readonly handlers: DeclaredHandler[];
  private openHealthCalls = 0;

  /** @param release Which code it has. Without one it has no tasks, and only steers and calls. */
  constructor(
    private readonly world: World,
    readonly release?: number,
  ) {
    const { plan, random, ledger } = world;
    const name = `host${ledger.lives.length + 1}`;
    const code = Object.entries(plan.releases[release] ?? {});
    // Upstream and follower may be in different apps.
    const isOneApp = world.healed || Object.keys(plan.upstreams).length === 0 || random.chance(0.6);
    this.tasks = (isOneApp ? code : random.shuffled(code).slice(1)).map(([key, options]) => {
      const settings = resolveTaskOptions(options, plan.leaseMs);
      return { key, label: key, job: (run) => this.perform(run, settings.terms), ...settings };
    });
    this.handlers = Object.entries(plan.handlers?.[release] ?? {}).map(([label, options]) => {
      const settings = resolveHandler(label, options, plan.leaseMs);
      return { label, job: (run) => this.handle(run, settings), ...settings };
    });
    this.life = {
      name,
      bootedAt: world.now,
      code: Object.fromEntries(this.tasks.map((task) => [task.key, task.declaration])),
      keys: this.handlers.length > 0 ? plan.keys : this.tasks.map(({ key }) => key),
      maxPerInstance: Object.fromEntries([
        ...this.handlers.map((handler) => [handler.name, handler.maxPerInstance]),
        ...this.tasks.map((task) => [task.key, task.maxShards]),
      ]),
      limits: Object.fromEntries(this.handlers.map((handler) => [handler.name, handler.limits])),
      maxConcurrentRuns: random.pick([1, Infinity, Infinity]),
      hasOnFailure: random.chance(0.7),
      ...(release === undefined ? plan.histories.at(-1) : random.pick(plan.histories.slice(0, 2))),
      declaredAt: Infinity,
      lapsesAt: Infinity,
      stoppingAt: Infinity,
      diedAt: Infinity,
      freezes: [],
    };
    ledger.lives.push(this.life);
    this.host = new Host(world, this.life);
    const settings = resolveEngineSettings({
      instanceId: random.chance(0.2) ? 'same-label' : name,
      leaseMs: plan.leaseMs,
      pollMs: plan.pollMs,
      maxConcurrentRuns: this.life.maxConcurrentRuns,
      shutdownTimeoutMs: plan.leaseMs * random.pick([0, 0.5, 2]),
      history: { keepDays: this.life.keepMs / DAY_MS, maxPerTask: this.life.maxRuns },
    });
    this.connection = new Connection(world, this.host, settings.deadlineMs);
    this.engine = new Engine({
      settings,
      clock: this.host,
      store: this.connection,
      random: { newId: () => world.newId(), fraction: () => random.next() },
      hooks: {
        onEvent: (event) => this.onEvent(event),
        onFailure: this.life.hasOnFailure ? ({ key, id }) => this.onFailure(key, id) : undefined,
        warn: (text) => world.log?.(name, `warns: ${text}`),
      },
    });
  }

  get serving() {
    return this.host.alive && this.life.stoppingAt === Infinity;
  }

  async boot() {
    const { world, engine, life } = this;
    world.log?.(life.name, `boots with release ${this.release}`);
    for (const handler of this.handlers) engine.addHandler(handler);
    const hosted: Promise<unknown> =
      this.handlers.length > 0
        ? engine.announceHandlers()
        : Promise.all(this.tasks.map((task) => engine.host(task)));
    await this.expectAnswer(hosted.then(() => (life.declaredAt = world.now)));
    if (this.serving) engine.start();
  }

  crash() {
    this.world.log?.(this.life.name, 'crashes');
    this.host.die();
  }

  shutDown() {
    const { world, host, life } = this;
    life.stoppingAt = world.now;
    const close = async () => {
      world.log?.(life.name, 'shuts down');
      await this.engine.close();
      // A call of `health()` still gets its answer, and may be pausing between two looks at a locked row.
      if (host.openTimers > this.openHealthCalls) {
        world.ledger.violate('clean-exit', `${life.name} has ${host.openTimers} timers left after close`);
      }
      world.log?.(life.name, 'has closed');
      // The process lingers, so that what the engine has left behind gets its chance to do harm.
      host.after(world.random.pick([0, world.plan.leaseMs]), () => host.die());
    };
    host.after(0, () => void close());
  }

  health() {
    this.openHealthCalls++;
    return this.engine.control.health().finally(() => this.openHealthCalls--);
  }

  termsOf(key: string) {
    return (
      this.tasks.find((task) => task.key === key)?.terms ?? resolveLockOptions({}, this.world.plan.leaseMs)
    );
  }

  perform(run: TaskRun, terms: LockTerms) {
    const job = new Job(this.world, this.host, run, terms);
    const readShards = async () => {
      const shards = await this.engine.control.records.getShards(run.causedBy).catch(() => undefined);
      job.entry.shardsSeen = shards
        ?.filter(({ status }) => status === 'succeeded')
        .map(({ shard }) => shard.index);
    };
    return job.perform(run.causedBy && this.world.plan.theme === 'shardRetries' ? readShards : undefined);
  }

  /** A direct call, in either of its forms. */
  async call(key: string) {
    const { world, engine, life } = this;
    const terms = this.termsOf(key);
    let started = false;
    const job = (run: TaskRun) => {
      started = true;
      return this.perform(run, terms);
    };
    if (world.random.chance(0.3)) {
      const run = await this.expectAnswer(engine.startTask(key, terms));
      if (run) await engine.endTask(run, await job(run).catch((error) => error));
      return;
    }
    const result = await this.expectAnswer(
      engine
        .runExclusive(key, job, terms)
        .catch((error) => (started ? { ran: true } : Promise.reject(error))),
    );
    if ((result?.ran ?? false) !== started) {
      world.ledger.violate('true-answers', `${life.name} was told the wrong thing about its call of ${key}`);
    }
  }

  /**
   * The promise must settle while the process lives, and fail only with the library's own errors.
   *
   * @param mayGoOn Whether it has a good reason to be open at the end.
   */
  async expectAnswer<T>(promise: Promise<T>, mayGoOn?: () => boolean): Promise<T | undefined> {
    const { world, life } = this;
    let answered = false;
    world.timeline.after(Math.max(0, world.plan.endAt - world.now), () => {
      if (!answered && this.serving && !mayGoOn?.())
        world.ledger.violate('true-answers', `${life.name} never got an answer`);
    });
    try {
      return await promise;
    } catch (error) {
      if (!isTaskLockError(error)) throw error;
      world.log?.(life.name, `is refused: ${error.message}`);
      return undefined;
    } finally {
      answered = true;
    }
  }

  /** Some runs of a stored task schedule their own key again. */
  private handle(run: TaskRun, { name, defaults: { timeoutMs, leaseMs } }: HandlerSettings) {
    const { world, host } = this;
    const job = new Job(world, host, run, { timeoutMs, leaseMs, minHoldMs: 0 }, name);
    if (isBroadcastKey(run.key)) return job.perform();
    const scheduleAgain = async () => {
      await host.sleep(world.faultMs() * world.random.pick([0, 0.3]));
      if (world.plan.theme === 'inbox') await this.expectAnswer(transact(world, this, run.key, job.entry));
      else
        await this.expectAnswer(schedule(world, this, run.key, randomDefinition(world), { by: job.entry }));
    };
    return job.perform(!world.healed && world.random.chance(0.2) ? scheduleAgain : undefined);
  }

  /** It may throw, or take long enough for its instance to die in the middle. */
  private async onFailure(key: string, runId: string) {
    const { world, life, host } = this;
    const alert = { runId, life, from: world.now, to: Infinity };
    world.log?.(life.name, `calls onFailure for ${runId}`);
    world.ledger.of(key).alerts.push(alert);
    // The engine stops waiting for a call after 30 seconds.
    if (world.random.chance(0.3)) await host.sleep(Math.min(world.faultMs(), 25_000));
    alert.to = world.now;
    if (world.random.chance(0.2)) throw new Error('The alert could not be sent.');
  }

  /** The engine reports a state machine that throws as a store error, which here would look like an outage. */
  private onEvent(event: TaskEvent) {
    if (event.type === 'store-error' && event.error.cause) {
      this.world.ledger.violate('no-exception', event.error.message);
    }
  }
}
