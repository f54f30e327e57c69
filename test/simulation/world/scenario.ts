import { Instance } from './instance.js';
import { probe } from './monitor.js';
import { Operator } from './operator.js';
import { ONE_OFF_KEY, SLACK_MS } from './plan.js';
import { DAMAGES } from './storage.js';
import type { Fault } from './themes.js';
import type { World } from './world.js';

/** The story of one seed: a cluster boots, suffers, heals, runs in peace and shuts down. */
export class Scenario {
  private readonly instances: Instance[] = [];
  private readonly operator: Operator;
  private release = 0;

  constructor(private readonly world: World) {
    this.operator = new Operator(world, {
      // Instances that are shutting down are still asked, as by requests that are in flight.
      anyInstance: () => world.random.pick(this.instances.filter(({ host }) => host.alive)),
      addInstance: () => this.bootAfter(0, this.release),
    });
  }

  begin() {
    const { plan, random, timeline } = this.world;
    const stormMs = plan.healAt - plan.startAt;
    const scatter = (count: number, action: () => void) => {
      for (let each = 0; each < count; each++) timeline.after(random.between(0, stormMs), action);
    };
    for (let each = 0; each < plan.instances; each++) this.bootAfter(random.between(0, 10), 0);
    if (random.chance(plan.bystanderChance)) this.bootAfter(0, undefined);

    if (plan.handlers) timeline.after(20, () => plan.keys.forEach((key) => this.operator.schedule(key)));
    scatter(random.pick(plan.actionCounts), () => this.operator.act());
    if (plan.faults.length > 0) scatter(random.pick([2, 5, 9]), () => this.strike(random.pick(plan.faults)));
    // Counted back from the end, so that there is always one in the calm.
    for (
      let at = plan.endAt - SLACK_MS;
      at > plan.startAt;
      at -= plan.probeEveryMs * random.between(0.5, 1.5)
    ) {
      this.probeAfter(at - plan.startAt);
    }

    timeline.after(stormMs, () => this.finishDeploy());
    // The last tick that is judged gets its time to start.
    timeline.after(plan.endAt - plan.startAt + plan.pollMs + SLACK_MS, () => {
      for (const instance of this.serving()) instance.shutDown();
    });
  }

  private strike(fault: Fault) {
    const { world } = this;
    const { random, plan, ledger, database, now } = world;
    const victim = this.pickVictim();
    const ms = world.faultMs();
    world.log?.('world', `${fault} for ${Math.round(ms)} ms, aimed at ${victim?.life.name}`);
    switch (fault) {
      case 'crash':
        victim?.crash();
        return this.bootAfter(ms, this.release);
      case 'shutdown':
        if (victim?.serving) victim.shutDown();
        return this.bootAfter(ms, this.release);
      case 'deploy':
        return this.deploy();
      case 'freeze':
        return victim?.host.freeze(ms);
      case 'partition':
        return victim && void (victim.host.cutOffUntil = world.troubleFor(ms));
      case 'outage':
        return this.refuseWrites('downUntil', ms, { silencesAll: true });
      case 'read-only':
        return this.refuseWrites('readOnlyUntil', ms, { silencesAll: true });
      case 'history-full':
        return this.refuseWrites('historyFullUntil', ms, { sparesLeases: true });
      case 'busy': {
        const key = random.pick([...plan.keys, ONE_OFF_KEY]);
        const lock = { from: now, to: world.troubleFor(ms, { key }) };
        ledger.of(key).locks.push(lock);
        return database.lock(key, lock, ms);
      }
      case 'damage':
        // It stays until the operator hears of it.
        return database.damage(random.pick(plan.keys), random.pick(Object.keys(DAMAGES) as any[]));
      case 'clock-jump':
        return this.jumpAhead(random.pick([ms, ms / 10]), plan.leaseMs * random.pick([0.5, 3, 20, 20]));
      case 'blackout':
        for (const each of this.serving()) if (each.release !== undefined) each.crash();
        return this.bootAfter(Math.max(ms, world.faultMs()), this.release);
      case 'flaky':
        return void (world.flakyUntil = Math.min(world.now + 2 * ms, plan.healAt));
      case 'stalls':
      // These strike in the middle of calls, all through the storm.
    }
  }

  private refuseWrites(spell: 'downUntil' | 'readOnlyUntil' | 'historyFullUntil', ms: number, reach: object) {
    const { world } = this;
    world[spell] = Math.max(world[spell], world.troubleFor(ms, reach));
    world.ledger.unwritable.push({ from: world.now, to: world.now + ms });
    // Before the instances have shown themselves again, it is easy to blame them.
    if (ms > world.plan.leaseMs) this.probeAfter(ms + world.random.between(0, world.plan.leaseMs / 10));
  }

  private probeAfter(delayMs: number) {
    const { world, operator } = this;
    world.timeline.after(delayMs, () =>
      operator.through('is asked for its health', (instance) => probe(world, instance, operator)),
    );
  }

  private jumpAhead(forMs: number, aheadMs: number) {
    const { world } = this;
    if (world.storeNow !== world.now) return;
    world.log?.('world', `sets the store's clock ${aheadMs} ms ahead for ${Math.round(forMs)} ms`);
    world.ledger.jumps.push({ from: world.now, to: world.troubleFor(forMs), aheadMs });
    for (const life of world.ledger.lives) life.lapsesAt = Math.min(life.lapsesAt, world.now);
  }

  /** Half the time, one that is running a job. */
  private pickVictim() {
    const { random, ledger, plan } = this.world;
    const alive = this.instances.filter(({ host }) => host.alive);
    const holder = ledger.of(random.pick(plan.keys)).tenure?.life;
    return (random.chance(0.5) && alive.find(({ life }) => life === holder)) || random.pick(alive);
  }

  /** Replaces the instances one by one. A pod of the old release may still come up afterwards. */
  private deploy() {
    const { world } = this;
    const old = this.release;
    this.release = (old + 1) % world.plan.releases.length;
    for (const instance of this.serving()) {
      const delayMs = world.faultMs() / 2;
      this.bootAfter(delayMs * world.random.between(0, 1.2), this.release);
      world.timeline.after(delayMs, () => instance.serving && instance.shutDown());
    }
    if (world.random.chance(0.6)) this.bootAfter(world.faultMs() + world.plan.leaseMs, old);
  }

  /** Boots nothing unless it must: a fresh instance would put right what the others ought to. */
  private finishDeploy() {
    this.world.log?.('world', 'heals');
    for (const instance of this.serving()) {
      if ((instance.release ?? this.release) !== this.release) instance.shutDown();
    }
    const hasAll = ({ release, life }: Instance) =>
      release === this.release && life.keys.length === this.world.plan.keys.length;
    if (!this.serving().some(hasAll)) this.boot(this.release);
  }

  private bootAfter(delayMs: number, release: number | undefined) {
    const { world } = this;
    world.timeline.after(delayMs, () => {
      if (!world.healed && this.serving().length <= world.plan.instances) this.boot(release);
    });
  }

  private boot(release: number | undefined) {
    const instance = new Instance(this.world, release);
    this.instances.push(instance);
    instance.host.onKilled = () => this.bootAfter(this.world.plan.leaseMs / 10, this.release);
    void instance.boot();
  }

  private serving() {
    return this.instances.filter((instance) => instance.serving);
  }
}
