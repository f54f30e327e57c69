import { Database } from './database.js';
import { Hints } from './hints.js';
import { Ledger, type Trouble } from './ledger.js';
import { makePlan, type Plan } from './plan.js';
import { Random } from './random.js';
import { themeOf } from './themes.js';
import { Timeline } from './timeline.js';

/** What all parts of one simulation share. */
export class World {
  readonly random: Random;
  readonly plan: Plan;
  readonly timeline: Timeline;
  readonly ledger: Ledger;
  readonly database: Database;
  readonly hints: Hints;
  /** The store refuses every call until then. */
  downUntil = 0;
  /** It refuses every write until then. */
  readOnlyUntil = 0;
  /** It refuses every write that has a record until then. */
  historyFullUntil = 0;
  /** Messages are lost or late at random until then. */
  flakyUntil = 0;
  /** The work that has killed a process, and so mostly does again. */
  readonly fatalWork = new Set<string>();
  /** Absent unless tracing, so that `log?.(…)` builds no text. */
  readonly log?: (who: string, what: string) => void;
  private ids = 0;

  constructor(seed: number, trace?: (line: string) => void) {
    this.random = new Random(seed);
    this.plan = makePlan(this.random, themeOf(seed));
    this.timeline = new Timeline(this.plan.startAt);
    this.ledger = new Ledger(this.plan);
    this.database = new Database(this);
    this.hints = new Hints(seed);
    if (trace) this.log = (who, what) => trace(`${this.ledger.time(this.now).padStart(9)} ${who} ${what}`);
    trace?.(JSON.stringify(this.plan));
  }

  get now() {
    return this.timeline.now;
  }

  get storeNow() {
    return this.ledger.storeTime(this.now);
  }

  get healed() {
    return this.now >= this.plan.healAt;
  }

  newId() {
    return `id${++this.ids}`;
  }

  /** How long a fault lasts: often less than a lease, sometimes several, and never past the healing. */
  faultMs() {
    const { random, plan } = this;
    const ms = plan.leaseMs * random.between(0, random.pick([0.5, 1.5, 3.5]));
    return Math.max(0, Math.min(ms, plan.healAt - this.now));
  }

  /** A fault that begins now. Returns when it ends. */
  troubleFor(ms: number, reach?: Omit<Trouble, 'from' | 'to'>) {
    this.ledger.troubles.push({ from: this.now, to: this.now + ms, ...reach });
    return this.now + ms;
  }
}
