import type { HealthProblem } from '../../../lib/core/task.types.js';
import { broadcast } from './broadcasts.js';
import { cancel, retry, retryFailed, trigger, triggerAgain } from './commands.js';
import type { Instance } from './instance.js';
import type { Command } from './ledger.js';
import { ONE_OFF_KEY, randomSchedule } from './plan.js';
import { edit, randomDefinition, schedule, type StoredOptions } from './scheduling.js';
import { enqueue, look, transact } from './transactions.js';
import { triggerAndWait, waitForKey } from './waits.js';
import type { World } from './world.js';

/** People and application code, acting through whichever instance they reach. */
export class Operator {
  private readonly lastScheduled = new Map<string, StoredOptions>();

  constructor(
    private readonly world: World,
    private readonly cluster: { anyInstance(): Instance | undefined; addInstance(): void },
  ) {}

  act() {
    const { world } = this;
    const { random, plan } = world;
    const key = random.pick(plan.keys);
    const action = random.pick(plan.actions);
    const later = (undo: () => void) => random.chance(0.8) && world.timeline.after(world.faultMs(), undo);
    switch (action) {
      case 'call': {
        const target = random.pick([key, ONE_OFF_KEY]);
        return this.through(`calls ${target}`, (instance) => instance.call(target));
      }
      case 'trigger':
        return this.through(`triggers ${key}`, (instance) => this.trigger(instance, key));
      case 'broadcast':
        return this.through('broadcasts', (instance) => broadcast(world, instance));
      case 'cancel':
        return this.through(`cancels ${key}`, (instance) => cancel(world, instance, key));
      case 'retry':
        return this.through(`retries ${key}`, (instance) => retry(world, instance, key));
      case 'retry-failed':
        return this.through('retries all that have failed', (instance) => retryFailed(world, instance));
      case 'trigger-again':
        return this.through(`triggers ${key} again`, (instance) => triggerAgain(world, instance, key));
      case 'pause':
        later(() => this.set(key, 'paused', false));
        return this.set(key, 'paused', true);
      case 'reschedule':
        later(() => this.set(key, 'override', undefined));
        return this.set(key, 'override', randomSchedule(random, plan.periodsMs));
      case 'remove':
        return this.through(`removes ${ONE_OFF_KEY}`, ({ engine }) => engine.control.remove(ONE_OFF_KEY));
      case 'schedule':
        return this.race(key, () => {
          do this.schedule(key);
          while (random.chance(0.2));
        });
      case 'unschedule':
        later(() => this.schedule(key));
        return this.race(key, () => this.through(undefined, (instance) => schedule(world, instance, key)));
      case 'enqueue':
        return this.through(undefined, (instance) => enqueue(world, instance, key));
      case 'transact':
        return this.race(key, () =>
          this.through(undefined, async (instance) => {
            if (!(await transact(world, instance, key))) return;
            const next = random.pick([undefined, undefined, look, look, schedule]);
            if (next) this.through(undefined, (other) => next(world, other, key));
          }),
        );
      case 'edit':
        do this.through(`edits ${key}`, (instance) => edit(world, instance, key));
        while (random.chance(0.5));
        return;
      case 'trigger-and-wait':
        return this.through(
          `triggers ${key} and waits`,
          (instance) => triggerAndWait(world, instance, key),
          () => this.hasPausedRetry(key),
        );
      case 'wait':
        do this.through(`waits for ${key}`, (instance) => waitForKey(world, instance, key));
        while (random.chance(0.6));
        return;
      case 'trigger-shards': {
        const shards = random.pick([[0], [1], [0, 2]]);
        return this.through(`triggers shards ${shards.join()} of ${key}`, (instance) =>
          this.trigger(instance, key, undefined, shards),
        );
      }
    }
  }

  /** A new definition, the last one again, or that with another input. */
  schedule(key: string) {
    const { world } = this;
    const fresh = randomDefinition(world);
    const last = this.lastScheduled.get(key) ?? fresh;
    const options = world.random.pick([
      fresh,
      fresh,
      last,
      { ...last, input: fresh.input, group: fresh.group },
    ]);
    this.lastScheduled.set(key, options);
    this.through(undefined, (instance) => schedule(world, instance, key, options));
  }

  /** Half the time, waits until the key's next tick or retry is about to be claimed. */
  private race(key: string, action: () => void) {
    const { random, database, timeline, plan, now } = this.world;
    const { retries, dueTicks, nextTickAt } = database.row(key)?.state ?? {};
    const at = (retries?.[0].notBefore ?? dueTicks?.[0] ?? nextTickAt) + random.between(-5, 10);
    timeline.after(random.chance(0.5) && now < at && at < plan.healAt ? at - now : 0, action);
  }

  /** Does what the message says, and knows nothing else. */
  follow({ key, message }: HealthProblem) {
    const { world } = this;
    const remedy = (words: string, call: (instance: Instance) => Promise<unknown>) => {
      if (!message.includes(words)) return;
      this.through(`follows ${words}`, async (instance) => {
        const entry = { words, from: world.now, to: Infinity };
        world.ledger.of(key).remedies.push(entry);
        await call(instance);
        entry.to = world.now;
      });
    };
    if (/Restore it|Set it back/.test(message) && world.random.chance(0.3))
      return world.database.restore(key);
    remedy(`TaskManager.repair("${key}")`, ({ engine }) => engine.control.repair(key));
    remedy(`TaskManager.resume("${key}")`, (instance) => this.command(instance, key, 'paused', false));
    const [makeUp, tick] = /(\S+) in time\. To make up for it, trigger\(\)/.exec(message) ?? [];
    if (makeUp) remedy(makeUp, (instance) => this.trigger(instance, key, new Date(tick)));
    if (/Start one|add an instance/.test(message)) this.cluster.addInstance();
    if (message.includes('End the transaction')) {
      for (const lock of world.ledger.of(key).locks) if (world.database.unlock(lock)) lock.to = world.now;
    }
  }

  private trigger(instance: Instance, key: string, scheduledAt?: Date, shards?: number[]) {
    const { world } = this;
    // Without an input, a stored task's trigger gets the stored one.
    const input = world.plan.handlers && !scheduledAt && world.random.chance(0.5) ? undefined : world.newId();
    return trigger(world, instance, key, { input, scheduledAt, shards });
  }

  /** The retry of a trigger waits for the resume, and so does whoever waits for that trigger. */
  private hasPausedRetry(key: string) {
    const { controls, state } = this.world.database.row(key) ?? {};
    return controls?.paused && state.retries?.some(({ origin }) => origin === 'trigger');
  }

  private set(key: string, setting: Command['setting'], value: unknown) {
    this.through(`sets ${setting} of ${key} to ${JSON.stringify(value)}`, (instance) =>
      this.command(instance, key, setting, value),
    );
  }

  private async command(
    { engine: { control } }: Instance,
    key: string,
    setting: Command['setting'],
    value: any,
  ) {
    const { world } = this;
    const command = { key, setting, value, from: world.now, to: Infinity };
    world.ledger.of(key).commands.push(command);
    if (setting === 'paused') await control.setPaused(key, value);
    else await (value ? control.reschedule(key, value) : control.resetSchedule(key));
    command.to = world.now;
  }

  /** @param what For the trace, unless the action writes to that itself. */
  through(
    what: string | undefined,
    action: (instance: Instance) => Promise<unknown>,
    mayGoOn?: () => boolean,
  ) {
    const instance = this.cluster.anyInstance();
    instance?.host.after(0, () => {
      if (what) this.world.log?.(instance.life.name, what);
      void instance.expectAnswer(action(instance), mayGoOn);
    });
  }
}
