import type { Instance } from './instance.js';
import type { Command } from './ledger.js';
import { ONE_OFF_KEY, randomSchedule } from './plan.js';
import type { World } from './world.js';

const ACTIONS = ['call', 'call', 'call', 'trigger', 'trigger', 'cancel', 'pause', 'reschedule', 'remove'];

/** People and application code, acting through whichever instance they reach. */
export class Operator {
  constructor(
    private readonly world: World,
    private readonly anyInstance: () => Instance | undefined,
  ) {}

  act() {
    const { world } = this;
    const { random, plan } = world;
    const key = random.pick(plan.keys);
    const action = random.pick(ACTIONS);
    const later = (undo: () => void) => random.chance(0.8) && world.timeline.after(world.faultMs(), undo);
    switch (action) {
      case 'call': {
        const target = random.pick([key, ONE_OFF_KEY]);
        return this.through(`calls ${target}`, (instance) => instance.call(target));
      }
      case 'trigger':
        return this.through(`triggers ${key}`, async ({ engine }) => {
          const { id } = await engine.control.trigger(key, { input: world.newId() });
          world.ledger.of(key).triggers.push(id);
        });
      case 'cancel':
        return this.through(`cancels ${key}`, ({ engine }) => engine.control.cancel(key));
      case 'pause':
        later(() => this.set(key, 'paused', false));
        return this.set(key, 'paused', true);
      case 'reschedule':
        later(() => this.set(key, 'override', undefined));
        return this.set(key, 'override', randomSchedule(random, plan.leaseMs));
      case 'remove':
        return this.through(`removes ${ONE_OFF_KEY}`, ({ engine }) => engine.control.remove(ONE_OFF_KEY));
    }
  }

  private set(key: string, setting: Command['setting'], value: any) {
    const { world } = this;
    this.through(`sets ${setting} of ${key} to ${JSON.stringify(value)}`, async ({ engine: { control } }) => {
      const command = { key, setting, value, from: world.now, to: Infinity };
      world.ledger.of(key).commands.push(command);
      if (setting === 'paused') await control.setPaused(key, value);
      else await (value ? control.reschedule(key, value) : control.resetSchedule(key));
      command.to = world.now;
    });
  }

  private through(what: string, action: (instance: Instance) => Promise<unknown>) {
    const instance = this.anyInstance();
    instance?.host.after(0, () => {
      this.world.log?.(instance.life.name, what);
      void instance.expectAnswer(action(instance));
    });
  }
}
