import { Instance } from './instance.js';
import { Operator } from './operator.js';
import { ONE_OFF_KEY, type Plan, SLACK_MS } from './plan.js';
import type { World } from './world.js';

/** The story of one seed: a cluster boots, suffers, heals, runs in peace and shuts down. */
export class Scenario {
  private readonly instances: Instance[] = [];
  private release = 0;

  constructor(private readonly world: World) {}

  begin() {
    const { plan, random, timeline } = this.world;
    const stormMs = plan.healAt - plan.startAt;
    const scatter = (count: number, action: () => void) => {
      for (let each = 0; each < count; each++) timeline.after(random.between(0, stormMs), action);
    };
    for (let each = 0; each < plan.instances; each++) this.bootAfter(random.between(0, 10), 0);
    if (random.chance(0.2)) this.bootAfter(0, undefined);

    // Instances that are shutting down are still asked, as by requests that are in flight.
    const operator = new Operator(this.world, () =>
      random.pick(this.instances.filter(({ host }) => host.alive)),
    );
    scatter(random.pick([0, 4, 12]), () => operator.act());
    if (plan.faults.length > 0) scatter(random.pick([2, 5, 9]), () => this.strike(random.pick(plan.faults)));

    timeline.after(stormMs, () => this.finishDeploy());
    // The last tick that is judged gets its time to start.
    timeline.after(plan.endAt - plan.startAt + plan.pollMs + SLACK_MS, () => {
      for (const instance of this.serving()) instance.shutDown();
    });
  }

  private strike(fault: Plan['faults'][number]) {
    const { world } = this;
    const { random, plan } = world;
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
        return void (world.downUntil = world.troubleFor(ms));
      case 'busy':
        world.troubleFor(ms);
        return world.database.lock(random.pick([...plan.keys, ONE_OFF_KEY]), 'row', {}, ms);
      case 'flaky':
        return void (world.flakyUntil = Math.min(world.now + 2 * ms, plan.healAt));
      case 'stalls':
      // These strike in the middle of calls, all through the storm.
    }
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
    if (!this.serving().some(({ release }) => release === this.release)) this.boot(this.release);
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
    void instance.boot();
  }

  private serving() {
    return this.instances.filter((instance) => instance.serving);
  }
}
