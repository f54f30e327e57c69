// The app that wrote the dumps of 4bf15ea, as far as a test needs it to take their work up again.
import type { StoredTaskOptions, TaskHandlerOptions, TaskOptions } from 'nestjs-task-lock';

export const HOUR_MS = 3_600_000;
/** The longest that 4bf15ea accepts. What the story holds for this long is still held until December 2034. */
export const TEN_YEARS_MS = 3650 * 24 * HOUR_MS;

/** A time on the story's one day. That is in the past, so leases have expired and retries are due when a dump is loaded. */
export const at = (time: string) => new Date(`2025-01-01T${time}Z`);

/** The default would have an instance delete the story's records and finished tasks as soon as it starts. */
export const HISTORY = { keepDays: 3650, inputs: true };

export const INPUT = { month: '2024-12', note: `it's "quoted" \\ 账单 🧾` };
export const BACKFILL = { input: INPUT, scheduledAt: new Date('2024-11-30T00:00:00Z') };
export const ANN = { by: 'ann', reason: 'Month-end close, 月结' };
export const HELD = '账单 {held}';

/** These two tick on Wednesdays. Each is stored with `*` for its days of the month, and its spelling beside that. */
export const SPELLED = { cron: '0 0 6 1-31 * 3', timeZone: 'UTC' };
export const OVERRIDE = { cron: '0 30 4 1-31 * 3', timeZone: 'America/New_York' };
export const SQL_OVERRIDE = '0 15 7 * * *';

const DAILY = { cron: '0 0 3 * * *', timeZone: 'UTC', catchUp: 'latest' } as const;
const ONE_RETRY = { retries: 1, retryDelayMs: HOUR_MS };
const LONG = { timeoutMs: TEN_YEARS_MS };

export const TASKS = {
  daily: { cron: '0 0 9 * * ?', timeZone: 'Asia/Shanghai', catchUp: 'latest', description: 'Daily mail' },
  spelled: { ...SPELLED, catchUp: 'latest' },
  interval: { everyMs: 5 * HOUR_MS, catchUp: 'latest', maxSuccessAgeMs: 9 * HOUR_MS },
  backlog: { ...LONG, cron: '0 0 8-11 1 1 *', timeZone: 'UTC', catchUp: 'all' },
  paused: { everyMs: 2 * HOUR_MS, catchUp: 'latest' },
  overridden: DAILY,
  'overridden-interval': DAILY,
  triggered: {},
  // Under any other `catchUp`, the ticks since the story would take the place of the retry.
  'retrying-tick': {
    cron: '0 0 11 1 1 *',
    timeZone: 'UTC',
    catchUp: 'all',
    retries: 2,
    retryDelayMs: 5 * HOUR_MS,
  },
  'retrying-trigger': ONE_RETRY,
  [HELD]: { ...LONG, ...ONE_RETRY },
  'late-success': { timeoutMs: 60_000, leaseMs: 10_000, retries: 3, retryDelayMs: 0 },
  cancelling: { ...LONG, ...ONE_RETRY },
  'min-hold': { ...LONG, minHoldMs: TEN_YEARS_MS },
  endings: { timeoutMs: 60_000 },
  orphan: DAILY,
  export: LONG,
  transform: { ...LONG, ...ONE_RETRY, follows: 'export' },
  archive: { follows: 'export' },
  'shards-midway': { ...LONG, ...ONE_RETRY, shards: 5, maxPerInstance: 2 },
  'shards-failed': { shards: 3 },
  'shards-chosen': { shards: 4 },
  'damaged-text': DAILY,
  'damaged-field': DAILY,
} satisfies Record<string, TaskOptions>;

/** Redis has no fence, no columns to edit and no Java scheduler. */
export const SQL_TASKS = {
  fenced: { ...LONG, ...ONE_RETRY },
  edited: DAILY,
  'edited-badly': DAILY,
  'edited-unnoticed': DAILY,
  'paused-in-sql': DAILY,
  'paused-unnoticed': DAILY,
  'java-adopted': DAILY,
} satisfies Record<string, TaskOptions>;

export const HANDLERS = {
  report: { retries: 2 },
  remind: LONG,
  import: LONG,
} satisfies Record<string, TaskHandlerOptions>;

const report = (tenantId: number) => ({ handler: 'report', input: { tenantId, ...INPUT } });
const once = (handler: string, time: Date) => ({ handler, at: time, input: { due: time.toISOString() } });

export const STORED = {
  'report:cron': {
    ...report(1),
    cron: '0 17 * * *',
    timeZone: 'Asia/Tokyo',
    retries: 5,
    timeoutMs: HOUR_MS,
    leaseMs: 20_000,
    minHoldMs: 1,
    description: 'Tenant 1',
  },
  'report:interval': { ...report(2), everyMs: 5 * HOUR_MS },
  'report:overridden': { ...report(3), ...SPELLED },
  'report:disabled': { ...report(4), cron: '0 8 * * *', enabled: false },
  'report:paused': { ...report(5), cron: '0 8 * * *' },
  'report:unscheduled': { ...report(6), cron: '0 1 * * *' },
  'at:future': once('remind', new Date('2100-01-01T00:00:00Z')),
  'at:due': once('remind', at('12:00')),
  'at:paused': once('remind', at('10:00')),
  'at:succeeded': once('remind', at('04:00')),
  'at:failed': once('remind', at('05:00')),
  'at:retrying': { ...once('remind', at('11:30')), ...ONE_RETRY },
  'at:running': once('remind', at('11:40')),
  'at:running-with-retries': { ...once('remind', at('11:50')), ...ONE_RETRY },
  'at:loop': once('remind', at('06:00')),
  'at:replaced': { ...once('remind', at('11:45')), ...ONE_RETRY },
  'at:lost': once('import', at('00:10')),
  'at:interrupted': once('import', at('00:40')),
} satisfies Record<string, StoredTaskOptions>;
