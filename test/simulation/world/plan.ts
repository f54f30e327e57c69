// What a seed decides before anything runs: the settings, the tasks' code and which faults are in play.
import type { TaskOptions } from '../../../lib/core/task.types.js';
import type { Random } from './random.js';
import type { Action, Fault, JobKind, ThemeName, themeOf } from './themes.js';

/** A key that has no task, and is only locked by direct calls. */
export const ONE_OFF_KEY = 'one-off';

export const HANDLERS = ['first', 'second'];

/** Room for a few round trips and their repeats, when nothing is wrong. */
export const SLACK_MS = 200;

export interface Plan {
  theme: ThemeName;
  leaseMs: number;
  pollMs: number;
  /** `true`: rows are locked from read to write, as in SQL. `false`: compare-and-set, as in Redis. */
  rowLocks: boolean;
  instances: number;
  /** How likely it is that a further instance has no tasks. */
  bystanderChance: number;
  keys: string[];
  periodsMs: number[];
  /** The tasks' options by key, in each release of the app. */
  releases: Record<string, TaskOptions>[];
  /** The same for the handlers, by name, if the keys are stored tasks. */
  handlers?: Record<string, TaskOptions>[];
  /** By the key of each follower, the key that it follows. */
  upstreams: Record<string, string>;
  oneTimeShare: number;
  timed?: true;
  groups?: (string | undefined)[];
  /** Long results leave a follower's row with room for only one or two. */
  resultLength: number;
  /** What the apps keep. An instance with tasks has one of the first two, and one without has the last. */
  histories: { keepMs: number; maxRuns: number }[];
  actions: readonly Action[];
  actionCounts: number[];
  faults: Fault[];
  jobs: JobKind[];
  probeEveryMs: number;
  /** Faults and operators act from `startAt` to `healAt`. From `calmAt` to `endAt` all must be well again. */
  startAt: number;
  healAt: number;
  calmAt: number;
  endAt: number;
}

export function makePlan(random: Random, theme: ReturnType<typeof themeOf>): Plan {
  const leaseMs = random.pick(theme.leasesMs);
  const keys = ['a', 'b', 'c', 'd', 'e', 'f'].slice(0, random.pick(theme.keyCounts));
  const startAt = Date.UTC(2030, 0, 1) + random.between(0, 60_000);
  const healAt = startAt + theme.trouble * leaseMs;
  const calmAt = healAt + theme.recovery * leaseMs + 1000;
  const periodsMs = theme.periods.map((leases) => leases * leaseMs);
  const task = () => ({ ...randomTask(random, leaseMs, periodsMs), ...theme.options?.(leaseMs, random) });
  const followers = theme.follows ? keys.slice(1) : [];
  const upstreams = Object.fromEntries(
    followers.map((key, index) => [key, random.pick(keys.slice(0, index + 1))]),
  );
  const declared = (key: string): TaskOptions => {
    if (theme.name === 'keepRunning') return theme.options(leaseMs, random);
    if (upstreams[key]) return { ...withoutSchedule(task()), follows: upstreams[key] };
    if (theme.timed) return { ...task(), ...randomTiming(random, { startAt, leaseMs }) };
    if (!theme.shardCounts) return task();
    return { ...task(), shards: random.pick(theme.shardCounts), maxPerInstance: random.pick([1, 1, 2, 3]) };
  };
  const handler = () => {
    const { minHoldMs: _minHoldMs, ...options } = withoutSchedule(task());
    return { ...options, maxPerInstance: random.pick([1, 1, 2]), ...theme.limits?.(leaseMs, random) };
  };
  const release = () => Object.fromEntries(theme.stored ? [] : keys.map((key) => [key, declared(key)]));
  const handlers = () => Object.fromEntries(HANDLERS.map((name) => [name, handler()]));
  // Some bugs need one fault again and again, and others need many kinds at once.
  const share = random.pick([0.2, 0.5, 0.8]);
  const plan = {
    theme: theme.name,
    leaseMs,
    pollMs: leaseMs / random.pick([1, 1.5, 3]),
    rowLocks: random.chance(0.5),
    instances: random.pick([2, 2, 2, 3]),
    keys,
    periodsMs,
    releases: [release(), release(), release()],
    handlers: theme.stored && [handlers(), handlers(), handlers()],
    upstreams,
    oneTimeShare: theme.oneTimeShare ?? 0.5,
    timed: theme.timed,
    groups: theme.groups,
    resultLength: theme.follows ? random.pick([0, 0, 9000]) : 0,
    histories: theme.histories?.(leaseMs, random) ?? [{ keepMs: 14 * 86_400_000, maxRuns: 1000 }],
    actions: theme.actions,
    actionCounts: theme.actionCounts,
    faults: theme.faults.filter(() => random.chance(share)),
    jobs: ['short', ...theme.jobs.filter(() => random.chance(0.5))],
    probeEveryMs: leaseMs / theme.probesPerLease,
    startAt,
    healAt,
    calmAt,
    endAt: calmAt + leaseMs,
  };
  return { ...plan, bystanderChance: theme.bystander || plan.faults.includes('blackout') ? 0.8 : 0.2 };
}

export function randomSchedule(random: Random, periodsMs: number[]) {
  const everyMs = random.pick(periodsMs);
  const isCron = everyMs % 1000 === 0 && everyMs < 60_000 && random.chance(0.2);
  return isCron ? { cron: `*/${everyMs / 1000} * * * * *`, timeZone: '+05:30' } : { everyMs };
}

/** The bounds fall in the time of trouble or after it, and the jitter may be longer than the interval. */
export function randomTiming(random: Random, { startAt, leaseMs }: Pick<Plan, 'startAt' | 'leaseMs'>) {
  const start = Math.round(startAt + leaseMs * (5 * random.next() - 1));
  return {
    startAt: random.chance(0.6) ? new Date(start) : undefined,
    endAt: random.chance(0.6) ? new Date(start + leaseMs * random.pick([0, 1, 2, 3.5, 20])) : undefined,
    jitterMs: leaseMs * random.pick([0, 0.2, 1, 1]) * random.pick([1, 2.5]),
  };
}

function withoutSchedule({ cron: _cron, timeZone: _zone, everyMs: _everyMs, ...options }: TaskOptions) {
  return options;
}

function randomTask(random: Random, leaseMs: number, periodsMs: number[]): TaskOptions {
  const catchUp = random.pick(['none', 'latest', 'all'] as const);
  return {
    ...randomSchedule(random, periodsMs),
    catchUp,
    retries: random.pick([0, 0, 1, 2]),
    retryDelayMs: leaseMs * random.pick([0, 0.1, 0.4]),
    timeoutMs: leaseMs * random.pick([0.6, 2, 100, 100]),
    minHoldMs: catchUp !== 'all' && random.chance(0.15) ? leaseMs / 10 : 0,
  };
}
