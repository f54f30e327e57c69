import type { Clock } from '../../../lib/core/clock.js';
import type { Life } from './ledger.js';
import { NO_APP_CODE } from './timeline.js';
import type { World } from './world.js';

interface Callback {
  kind: 'timer' | 'io' | 'interrupted';
  action?: () => void;
}

/** With timers up to a millisecond late, this is all that the engine's margin of 5% allows. */
const MAX_DRIFT = 0.045;
const DAY_MS = 86_400_000;

/** A process: its own clocks, and an event loop that can freeze or die. */
export class Host implements Clock {
  /** The engine's timers that have neither fired nor been cancelled. */
  openTimers = 0;
  /** Its messages are lost until then. */
  cutOffUntil = 0;
  /** A job is working in slices. */
  isSlicing = false;
  /** Called when a job has killed the process. */
  onKilled?: () => void;
  private readonly speed: number;
  private readonly wallErrorMs: number;
  private backlog?: Callback[];

  constructor(
    private readonly world: World,
    readonly life: Life,
  ) {
    const { random } = world;
    this.speed = 1 + MAX_DRIFT * random.pick([-1, 0, 1, random.between(-1, 1)]);
    this.wallErrorMs = random.between(-1, 1) * random.pick([0, 1000, 600_000, 400 * DAY_MS]);
  }

  get alive() {
    return this.life.diedAt === Infinity;
  }

  get frozen() {
    return this.backlog !== undefined;
  }

  now() {
    return this.life.bootedAt + this.wallErrorMs + this.monotonic();
  }

  monotonic() {
    return (this.world.now - this.life.bootedAt) * this.speed;
  }

  /** Like Node's: whole milliseconds, at least one, and a little early or late. */
  setTimer(delayMs: number, fire: () => void) {
    const close = () => {
      if (callback.action) this.openTimers--;
      callback.action = undefined;
    };
    const action = () => {
      close();
      fire();
    };
    const callback: Callback = { kind: 'timer', action };
    const ms = Math.max(1, Math.ceil(delayMs)) + this.world.random.between(-0.8, 0.2);
    this.openTimers++;
    this.schedule(ms / this.speed, callback);
    return close;
  }

  /** For all but the engine's timers. Returns a function that cancels. */
  after(delayMs: number, action: () => void, kind: Callback['kind'] = 'io') {
    const callback: Callback = { kind, action };
    this.schedule(delayMs, callback);
    return () => void (callback.action = undefined);
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.after(ms, resolve, 'timer'));
  }

  /** `interrupted` is the code that was running, which goes on before anything else. */
  freeze(ms: number, interrupted?: () => void, sparesLeases = false) {
    const { world } = this;
    if (!this.backlog) {
      world.log?.(this.life.name, `freezes for ${Math.round(ms)} ms`);
      this.life.freezes.push({ from: world.now, to: world.troubleFor(ms, { sparesLeases }) });
      this.backlog = [];
      world.timeline.after(ms, () => this.thaw());
    }
    if (interrupted) this.backlog.push({ kind: 'interrupted', action: interrupted });
  }

  /** A point in the middle of a call at which the process may freeze. */
  mayStall(goOn: () => void) {
    const { world } = this;
    const stalls = !world.healed && world.plan.faults.includes('stalls') && world.random.chance(0.015);
    if (stalls) this.freeze(world.faultMs(), goOn);
    else goOn();
  }

  die() {
    this.life.diedAt = Math.min(this.life.diedAt, this.world.now);
  }

  private schedule(delayMs: number, callback: Callback) {
    this.world.timeline.after(delayMs, () => {
      if (!this.alive || !callback.action) return NO_APP_CODE;
      return this.backlog ? this.backlog.push(callback) : callback.action();
    });
  }

  private thaw() {
    const { random } = this.world;
    const backlog = this.backlog;
    this.backlog = undefined;
    this.world.log?.(this.life.name, 'wakes');
    const [interrupted, timers, io] = ['interrupted', 'timer', 'io'].map((kind) =>
      backlog.filter((callback) => callback.kind === kind),
    );
    const rest = random.pick([[...timers, ...io], [...io, ...timers], random.shuffled([...io, ...timers])]);
    for (const callback of [...interrupted, ...rest]) this.schedule(0, callback);
  }
}
