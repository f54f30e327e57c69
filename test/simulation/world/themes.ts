// A theme makes likely what would be rare among all faults at once. The checks are the same for every theme.
import type { TaskHandlerOptions, TaskOptions } from '../../../lib/core/task.types.js';
import type { Random } from './random.js';

const HOST_FAULTS = ['crash', 'shutdown', 'deploy', 'freeze', 'stalls'] as const;
const STORE_FAULTS = ['outage', 'partition', 'flaky', 'busy', 'read-only', 'history-full'] as const;
/** These take minutes to be noticed and put right, so only a long lease leaves time for them. */
const SLOW_FAULTS = ['damage', 'clock-jump', 'blackout'] as const;
const JOBS = ['long', 'failing', 'deaf', 'blocking', 'fenced'] as const;

const ACTIONS = [
  'call',
  'call',
  'call',
  'trigger',
  'trigger',
  'cancel',
  'pause',
  'reschedule',
  'remove',
] as const;

export type Action =
  | (typeof ACTIONS)[number]
  | 'schedule'
  | 'unschedule'
  | 'trigger-and-wait'
  | 'wait'
  | 'trigger-shards'
  | 'edit'
  | 'enqueue'
  | 'transact'
  | 'retry'
  | 'retry-failed'
  | 'trigger-again';
export type Fault = [...typeof HOST_FAULTS, ...typeof STORE_FAULTS, ...typeof SLOW_FAULTS][number];
export type JobKind =
  (typeof JOBS)[number] | 'short' | 'sliced' | 'stuck' | 'refusing' | 'postponing' | 'fatal' | 'resumable';

export interface Theme {
  /** A seed takes some of the faults and jobs, and one of each other list. Repeat an entry to make it likelier. */
  faults: readonly Fault[];
  jobs: readonly JobKind[];
  /** What the operator picks from, and how often in a seed. */
  actions: readonly Action[];
  actionCounts: number[];
  leasesMs: number[];
  keyCounts: number[];
  /** How many leases lie between two ticks. Each schedule takes one. */
  periods: number[];
  /** For how many leases faults and operators act. */
  trouble: number;
  /** How many leases the cluster has to recover in. */
  recovery: number;
  /** How often in a lease someone asks for `health()`. */
  probesPerLease: number;
  /** In place of the random options of each task. */
  options?(leaseMs: number, random: Random): TaskOptions;
  /** The keys are stored tasks, and the code has only their handlers. */
  stored?: true;
  /** How many of them have an `at`. Half, by default. */
  oneTimeShare?: number;
  /** Tasks have `startAt`, `endAt` and `jitterMs`. */
  timed?: true;
  /** Each stored task is in one of these groups, and each release gives its handlers some limits. */
  groups?: (string | undefined)[];
  limits?(leaseMs: number, random: Random): TaskHandlerOptions;
  /** Each key but the first follows an earlier one. */
  follows?: true;
  /** Each release splits the first key into one of these numbers of shards. */
  shardCounts?: number[];
  /** Seeds take these in turn, over the rest of the theme. */
  variants?: Partial<Theme>[];
  /** Most seeds have an instance without tasks. */
  bystander?: true;
  /** See `Plan.histories`. By default, nothing is old enough to be deleted. */
  histories?(leaseMs: number, random: Random): { keepMs: number; maxRuns: number }[];
}

const mixed: Theme = {
  faults: [...HOST_FAULTS, ...STORE_FAULTS],
  jobs: JOBS,
  actions: ACTIONS,
  actionCounts: [0, 4, 12],
  // Everything is measured in leases, so only the longest lease gives gaps beyond the 60 s of a late tick.
  leasesMs: [900, 1500, 3000, 3000, 30_000, 30_000],
  keyCounts: [1, 1, 1, 2],
  periods: [1 / 3, 2 / 3, 2 / 3, 1, 1, 2],
  trouble: 6,
  recovery: 3,
  probesPerLease: 0.3,
};

/** Work fails in every way, for long enough to be lost five times, and people ask for it again. */
const secondChances: Theme = {
  ...mixed,
  jobs: [...JOBS, 'failing', 'refusing', 'postponing', 'fatal'],
  actions: [
    'retry',
    'retry',
    'retry',
    'trigger-again',
    'trigger-again',
    'trigger-again',
    'trigger',
    'cancel',
    'pause',
  ],
  actionCounts: [4, 12, 24],
  periods: [1, 2, 2],
  trouble: 10,
  recovery: 4,
  options: (leaseMs, random) => ({
    whenLost: random.pick([undefined, 'rerun', 'rerun', 'fail'] as const),
    maxRetryDelayMs: random.pick([undefined, leaseMs / 2]),
  }),
};

const THEMES = {
  mixed,
  health: {
    ...mixed,
    faults: [...mixed.faults, 'busy', 'read-only', ...SLOW_FAULTS, ...SLOW_FAULTS, 'damage', 'clock-jump'],
    jobs: [...JOBS, 'stuck'],
    leasesMs: [30_000],
    keyCounts: [1, 2, 2],
    // Only with over a minute between ticks can one be missed while no newer one is due.
    periods: [...mixed.periods, 5, 5],
    recovery: 5,
    probesPerLease: 1.5,
  },
  // Nothing here excuses a lost lease.
  leases: {
    ...mixed,
    faults: ['history-full', 'history-full', 'shutdown', 'deploy'],
    jobs: ['sliced', 'sliced', 'sliced', 'long', 'long', 'fenced'],
    keyCounts: [1, 2],
    options: (leaseMs) => ({ timeoutMs: 100 * leaseMs }),
  },
  // Runs outlive their timeout and then succeed, several at a time.
  lateSuccesses: {
    ...mixed,
    jobs: ['deaf', 'deaf', 'deaf', 'deaf', 'deaf', 'deaf', 'failing'],
    options: (leaseMs) => ({
      timeoutMs: 0.3 * leaseMs,
      catchUp: 'all',
      minHoldMs: 0,
      retries: 5,
      retryDelayMs: 0,
    }),
  },
  stored: {
    ...mixed,
    stored: true,
    keyCounts: [1, 2, 3],
    jobs: [...JOBS, 'failing'],
    actions: [
      ...ACTIONS,
      ...Array<Action>(8).fill('schedule'),
      'unschedule',
      'unschedule',
      'trigger-and-wait',
    ],
    actionCounts: [4, 12, 24],
  },
  follows: { ...mixed, follows: true, keyCounts: [2, 2, 3] },
  waiting: {
    ...mixed,
    jobs: [...JOBS, 'failing'],
    actions: ['trigger-and-wait', 'trigger-and-wait', 'trigger-and-wait', 'wait', 'wait', 'cancel', 'pause'],
    actionCounts: [6, 12],
  },
  shards: {
    ...mixed,
    shardCounts: [2, 3, 5],
    follows: true,
    jobs: [...JOBS, 'fenced'],
    periods: [2 / 3, 1, 2],
    actions: [...ACTIONS, 'trigger-shards', 'trigger-and-wait'],
  },
  edits: {
    ...mixed,
    stored: true,
    faults: [...mixed.faults, 'flaky', 'flaky'],
    actions: ['edit', 'edit', 'edit', 'edit', 'schedule', 'unschedule', 'trigger', 'pause'],
    actionCounts: [8, 16],
  },
  oneTime: {
    ...secondChances,
    stored: true,
    oneTimeShare: 0.9,
    keyCounts: [1, 2, 3],
    actions: [...secondChances.actions, 'retry-failed', 'schedule', 'schedule', 'schedule', 'unschedule'],
  },
  retries: { ...secondChances, follows: true, keyCounts: [1, 2] },
  shardRetries: { ...secondChances, follows: true, keyCounts: [2], shardCounts: [2, 3, 3] },
  bounds: { ...mixed, timed: true, faults: [...mixed.faults, 'deploy', 'blackout'], probesPerLease: 1 },
  storedBounds: {
    ...mixed,
    timed: true,
    stored: true,
    oneTimeShare: 0,
    keyCounts: [1, 2, 3],
    actions: [...ACTIONS, ...Array<Action>(8).fill('schedule'), 'unschedule'],
    actionCounts: [4, 12],
  },
  // Long jobs save checkpoints, and are cut off or fail. A third of the seeds each have declared tasks, stored ones and shards.
  checkpoints: {
    ...secondChances,
    faults: [...mixed.faults, 'crash', 'shutdown', 'deploy', 'freeze'],
    jobs: [...Array<JobKind>(10).fill('resumable'), 'failing', 'fatal', 'fenced'],
    actionCounts: [0, 4, 12],
    options: (_leaseMs, random) => ({
      whenLost: random.pick([undefined, undefined, undefined, 'fail'] as const),
    }),
    variants: [
      {},
      { stored: true, actions: [...secondChances.actions, 'schedule', 'schedule', 'unschedule'] },
      { keyCounts: [1], shardCounts: [2, 3] },
    ],
  },
  // Two apps have the same tasks and a third has none, and each keeps another amount of history.
  retention: {
    ...mixed,
    periods: [1 / 3, 1 / 3, 2 / 3],
    trouble: 10,
    bystander: true,
    histories: (leaseMs, random) => {
      const [keeps, limits] = [random.shuffled([2, 8]), random.shuffled([3, 10])];
      const apps = keeps.map((leases, index) => ({ keepMs: leases * leaseMs, maxRuns: limits[index] }));
      return [...apps, { keepMs: leaseMs, maxRuns: 1 }];
    },
  },
  // Much work fails for good, while the instances that call `onFailure` die or lose the store.
  alerts: {
    ...mixed,
    faults: ['crash', 'shutdown', 'freeze', 'outage', 'flaky', 'read-only'],
    jobs: ['failing', 'failing', 'failing', 'failing', 'long'],
    periods: [1 / 3, 2 / 3],
    bystander: true,
    options: () => ({ retries: 0 }),
  },
  // Transactions book and withdraw tasks, stay open for long or roll back, and race with claims and direct calls.
  inbox: {
    ...mixed,
    stored: true,
    keyCounts: [1, 2],
    actions: [
      ...Array<Action>(5).fill('transact'),
      'enqueue',
      'enqueue',
      'schedule',
      'unschedule',
      'trigger',
      'pause',
    ],
    actionCounts: [6, 12, 24],
  },
  // More tasks than the limits allow at once, whose groups and handlers change while they run.
  limits: {
    ...mixed,
    stored: true,
    oneTimeShare: 0.3,
    keyCounts: [4, 6],
    periods: [1 / 3, 2 / 3, 1],
    jobs: [...JOBS, 'long', 'failing'],
    actions: [
      'trigger',
      'trigger',
      'cancel',
      'pause',
      'call',
      'unschedule',
      ...Array<Action>(6).fill('schedule'),
    ],
    actionCounts: [4, 12, 24],
    recovery: 6,
    groups: [undefined, 'big', 'big', 'big', 'small', '租户'],
    limits(leaseMs, random) {
      const draw = () => ({
        concurrency: random.pick([undefined, 1, 2]),
        rate: random.pick([undefined, { max: random.pick([2, 3]), perMs: leaseMs / random.pick([30, 60]) }]),
      });
      return { ...draw(), perGroup: random.chance(0.5) ? draw() : undefined };
    },
  },
} satisfies Record<string, Theme>;

export type ThemeName = keyof typeof THEMES;

/** By the seed's last digit. */
const BY_DIGIT: Record<number, ThemeName> = { 6: 'health', 7: 'health', 8: 'leases', 9: 'lateSuccesses' };

/** By the seed's million, so that a new theme changes no seed of another. */
const BY_MILLION: ThemeName[] = [
  undefined,
  'stored',
  'follows',
  'waiting',
  'shards',
  'edits',
  'oneTime',
  'retries',
  'shardRetries',
  'retention',
  'alerts',
  'inbox',
  'limits',
  'bounds',
  'storedBounds',
  'checkpoints',
];

export function firstSeedOf(theme?: string) {
  return Math.max(0, BY_MILLION.indexOf(theme as ThemeName)) * 1_000_000 + 1;
}

export function themeOf(seed: number): Theme & { name: ThemeName } {
  const name = BY_MILLION[Math.floor(seed / 1_000_000)] ?? BY_DIGIT[seed % 10] ?? 'mixed';
  const theme: Theme = THEMES[name];
  return { name, ...theme, ...theme.variants?.[seed % theme.variants.length] };
}
