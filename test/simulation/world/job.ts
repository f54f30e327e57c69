import { NonRetryableError, RetryAfterError } from '../../../lib/core/retry-errors.js';
import type { LockTerms } from '../../../lib/core/options/task-options.js';
import type { TaskRun } from '../../../lib/engine/run/task-run.js';
import { runContext } from '../../../lib/engine/run/run-context.js';
import { saveUntil } from './checkpoints.js';
import type { Manager } from './connection.js';
import type { Host } from './host.js';
import type { JobEntry } from './ledger.js';
import type { JobKind } from './themes.js';
import type { World } from './world.js';

/** One execution of the user's code. It behaves in one of the plan's ways, and notes all in the ledger. */
export class Job {
  readonly entry: JobEntry;

  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly run: TaskRun,
    terms: LockTerms,
    handler?: string,
  ) {
    const { key, id, attempt, input, causedBy, fencingToken: token } = run;
    const shard = run.shard.count > 1 ? run.shard : undefined;
    const seen = world.ledger.of(key);
    const { jobs, tenures } = shard ? seen.shard(shard.index) : seen;
    const tenure = tenures.at(-1);
    const holds =
      tenure?.to > world.now && tenure.holder.runId === id && tenure.life === host.life && !tenure.job;
    const scheduledAt = run.scheduledAt?.getTime();
    // A trigger is known by its claim, or else by its input, since only a trigger's is text.
    const isTriggered = holds && tenure.holder.origin === 'trigger';
    const trigger = isTriggered ? tenure.holder.triggerId : typeof input === 'string' ? input : undefined;
    this.entry = {
      key,
      id,
      attempt,
      input,
      token,
      // The timeout and `minHoldMs` are the whole's.
      terms:
        shard && holds
          ? { ...terms, minHoldMs: 0, timeoutMs: tenure.holder.timeoutAt - tenure.startedAt }
          : terms,
      life: host.life,
      // A trigger that makes up for a tick is not that tick.
      tick: (trigger ?? causedBy) === undefined ? scheduledAt : undefined,
      trigger,
      scheduledAt,
      causedBy,
      handler,
      shard,
      tenure: holds ? tenure : undefined,
      from: world.now,
      to: Infinity,
      toldAt: Infinity,
      wentOnAt: world.now,
      lastCheckpoint: run.lastCheckpoint as string,
      saves: [],
      commits: [],
      refusedCommits: [],
      falseCommits: [],
    };
    if (holds) tenure.job = this.entry;
    jobs.push(this.entry);
  }

  /** @param first What else the job does, before it behaves as drawn. */
  async perform(first?: () => Promise<unknown>) {
    const { world, host, entry } = this;
    const kind = this.drawKind();
    world.log?.(host.life.name, `starts ${kind} job ${entry.key} ${entry.id}`);
    // Taking the signal changes how a run is recorded, so a job that ignores it is watched from the side.
    const scope = runContext.getStore();
    const ignoresSignal = scope && kind !== 'long' && world.random.chance(0.7);
    if (ignoresSignal) scope.onStop(() => this.noteTold((scope as any).reason));
    if (ignoresSignal && (scope as any).reason) this.noteTold((scope as any).reason);
    if (!ignoresSignal) this.listen();
    this.run.setResult({ of: entry.id, padding: ' '.repeat(world.plan.resultLength) });
    try {
      if (first) await first();
      await this.behave(kind);
    } catch (error) {
      entry.threw = true;
      throw error;
    } finally {
      entry.to = world.now;
      world.log?.(host.life.name, `${entry.threw ? 'fails' : 'ends'} job ${entry.key} ${entry.id}`);
    }
  }

  private drawKind(): JobKind {
    const { random, plan, healed, fatalWork } = this.world;
    if (healed) return random.pick(['short', 'fenced'] as const);
    const { key, tick, trigger, causedBy, id, shard } = this.entry;
    const work = `${key} ${tick ?? trigger ?? causedBy ?? id} ${shard?.index}`;
    const kind = fatalWork.has(work) && random.chance(0.9) ? 'fatal' : random.pick(plan.jobs);
    if (kind === 'fatal') fatalWork.add(work);
    return kind;
  }

  private async behave(kind: JobKind) {
    const { world, host } = this;
    const { random, plan } = world;
    const until = world.now + world.faultMs();
    const pause = () => host.sleep(Math.min(random.between(0, plan.leaseMs / 2), until - world.now) + 1);
    switch (kind) {
      case 'short':
        return random.chance(0.3) ? undefined : host.sleep(random.between(0, 10));
      case 'failing':
        await host.sleep(random.between(0, 10));
        throw random.pick([new Error('The job failed.'), 'a string']);
      case 'refusing':
        await host.sleep(random.pick([5, until - world.now]));
        this.entry.advice = 'never';
        throw new NonRetryableError('The job cannot succeed.');
      case 'postponing':
        await host.sleep(random.between(0, 10));
        this.entry.advice = Math.ceil(random.between(0, plan.leaseMs / 2));
        throw new RetryAfterError(this.entry.advice);
      case 'fatal':
        await host.sleep(random.between(0, 50));
        if (world.healed) return;
        world.log?.(host.life.name, `is killed by ${this.entry.id}`);
        host.die();
        host.onKilled();
        return new Promise<void>(() => {});
      case 'resumable':
        await saveUntil(world, host, this.run, this.entry, until);
        return this.behave(random.pick(['short', 'short', 'failing', 'fatal'] as const));
      case 'deaf':
        return host.sleep(until - world.now);
      case 'blocking':
        await host.sleep(0);
        await new Promise<void>((resolve) => host.freeze(world.faultMs(), resolve));
        return random.chance(0.5) ? this.checkSignal() : undefined;
      case 'sliced':
        return this.workInSlices(until);
      case 'stuck': {
        // Nothing but its timeout ends it, unless that is too far off or a caller waits for it.
        const { terms, tick } = this.entry;
        const isForGood = tick !== undefined && terms.timeoutMs <= 2 * plan.leaseMs;
        return isForGood ? new Promise<void>(() => {}) : host.sleep(plan.healAt - world.now);
      }
      case 'long':
        do await pause().then(() => this.checkSignal());
        while (world.now < until);
        return;
      case 'fenced':
        do await this.commit();
        while (world.now < until && (await pause().then(() => true)));
    }
  }

  /** Blocks for under a tenth of the lease at a time, with one turn of the event loop in between. */
  private async workInSlices(until: number) {
    const { world, host } = this;
    // Two such jobs would add up to longer blocks.
    if (host.isSlicing) return host.sleep(until - world.now);
    host.isSlicing = true;
    const sliceMs = world.plan.leaseMs * world.random.pick([0.05, 0.099]);
    for (await host.sleep(0); world.now + sliceMs < until; await host.sleep(0))
      await new Promise<void>((resolve) => host.freeze(sliceMs, resolve, true));
    host.isSlicing = false;
  }

  private checkSignal() {
    this.run.signal.throwIfAborted();
    this.entry.wentOnAt = this.world.now;
  }

  /** Goes on whatever comes of it, as a careless job would. */
  private async commit() {
    const { world, host, entry } = this;
    let hasCommitted = false;
    const onCommit = () => {
      world.log?.(host.life.name, `commits for ${entry.id}`);
      entry.commits.push(world.now);
      hasCommitted = true;
    };
    const inOurs = () => this.run.transaction(async (manager) => void Object.assign(manager, { onCommit }));
    // It hides the fence's failure, and PostgreSQL would answer its COMMIT with a silent rollback.
    const inItsOwn = () =>
      this.run.fenced(async (fence) => {
        const manager: Manager = { onCommit };
        await fence(() => manager).catch(() => {});
        await manager.commit?.();
      });
    // In turn and not by chance, which would change what every seed plays.
    const isOwn = (entry.commits.length + entry.refusedCommits.length) % 2 === 1;
    await (isOwn ? inItsOwn() : inOurs()).then(
      () => hasCommitted || entry.falseCommits.push(world.now),
      () => entry.refusedCommits.push(world.now),
    );
  }

  private listen() {
    const { signal } = this.run;
    if (signal.aborted) this.noteTold(signal.reason);
    else signal.addEventListener('abort', () => this.noteTold(signal.reason));
  }

  private noteTold({ code }: { code: string }) {
    this.entry.toldAt = this.world.now;
    this.entry.toldWhy = code;
    this.world.log?.(this.host.life.name, `tells ${this.entry.id}: ${code}`);
  }
}
