// A row that someone has edited by hand, or that a copy has cut short. Nothing guesses at it, or writes to it, until
// it is restored or an operator asks for a repair.
import { TaskLockError } from '../task-lock.error.js';
import type { Damage, ResolvedSchedule, TaskRow, TaskState } from './task-row.js';
import { quote, toRunError } from '../text.js';
import { nextTick } from '../schedule/ticks.js';

const KEPT_NOWHERE_ELSE = ['stored', 'feed', 'following'] as const;

export class DamagedRowError extends TaskLockError {
  constructor(
    key: string,
    { code, problem, intact, loses = KEPT_NOWHERE_ELSE }: Damage,
    options?: { cause: unknown },
  ) {
    const repair = `TaskManager.repair(${quote(key)})`;
    const remedy =
      intact === 'state'
        ? `Set it back, or call ${repair}.`
        : `Restore it, or call ${repair}, which starts the task afresh and keeps its history.${describeLoss(loses)}`;
    super(
      code,
      `The row of task ${quote(key)} is damaged, so the task cannot run: ${problem}. ${remedy}`,
      options,
    );
  }
}

function describeLoss(fields: readonly string[]): string {
  const stored =
    ' A stored task does not survive that, so schedule() it again, unless it was to run once and has.';
  const chain =
    ' Successes that a follower has yet to run are lost by it, so trigger() the follower for those.';
  return (fields.includes('stored') ? stored : '') + (fields.some((it) => it !== 'stored') ? chain : '');
}

/** The fields that a repair keeps. A host has taken a stored task's key over. */
export function soundPartsOf(state: TaskState): TaskState {
  const kept = [...KEPT_NOWHERE_ELSE, 'retention' as const, 'checkpoints' as const].filter(
    (it) => !isBad(state, it) && !(it === 'stored' && state.hosts),
  );
  return Object.fromEntries(kept.map((field) => [field, state[field]]));
}

/** For whatever the state machine threw over a row. */
export function asDamage(key: string, thrown: unknown): TaskLockError {
  if (thrown instanceof DamagedRowError) return thrown;
  return new DamagedRowError(key, damageBehind(thrown), { cause: thrown });
}

/** Values of the right types can still make no sense together. */
export function damageBehind(thrown: unknown): Damage {
  const problem = `its stored state cannot be used (${toRunError(thrown).message})`;
  return { code: 'STORE_UNAVAILABLE', problem, intact: 'nothing', loses: [] };
}

/** `undefined` unless the text is a JSON object. */
export function parseObject<T extends object>(json: string): T | undefined {
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

/** What the store found, or else a field that the state machine would trip over or misread. */
export function damageOf({ damage, state }: TaskRow): Damage | undefined {
  if (damage && damage.intact !== 'state') return damage;
  const field = badField(state);
  if (!field) return damage;
  const intact = state.holder === undefined ? 'was-free' : 'nothing';
  return {
    code: 'STORE_UNAVAILABLE',
    problem: `its stored ${field} is not what this library writes`,
    intact,
    loses: KEPT_NOWHERE_ELSE.filter((it) => isBad(state, it)),
  };
}

type Check = (value: unknown) => boolean;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const number: Check = (value) => typeof value === 'number' && Math.abs(value) < 2 ** 63;
const time: Check = (value) => typeof value === 'number' && Math.abs(value) <= 8.64e15;
const text: Check = (value) => typeof value === 'string';
const optional =
  (check: Check): Check =>
  (value) =>
    value === undefined || check(value);
const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(check);
const shape = (fields: Record<string, Check>): Check => {
  const checks = Object.entries(fields);
  return (value) => isObject(value) && checks.every(([name, check]) => check(value[name]));
};
const json: Check = (value) => text(value) && parseObject(`{"input":${value as string}}`) !== undefined;

const MAX_REMEMBERED_SCHEDULES = 20_000;
const readableSchedules = new Set<string>();

const schedule: Check = (value) => {
  if (!isObject(value)) return false;
  if ('everyMs' in value) return time(value.everyMs) && (value.everyMs as number) >= 1;
  if (!text(value.cron) || !text(value.timeZone)) return false;
  const id = `${value.timeZone as string} ${value.cron as string}`;
  if (readableSchedules.has(id)) return true;
  try {
    if (nextTick(value as ResolvedSchedule, Date.UTC(2024, 0)) === undefined) return false;
  } catch {
    return false;
  }
  if (readableSchedules.size >= MAX_REMEMBERED_SCHEDULES) readableSchedules.clear();
  readableSchedules.add(id);
  return true;
};

const shards = { indexes: listOf(number), count: number };
const work = {
  origin: text,
  scheduledAt: optional(time),
  attempt: number,
  input: optional(json),
  losses: optional(number),
  shardsToDo: optional(shape(shards)),
};
const chosen = optional(shape(shards));
const pendingRun = shape({ ...work, notBefore: time, runId: optional(text), chosen });
const holder = shape({
  ...work,
  claimId: text,
  runId: text,
  token: number,
  startedAt: time,
  leaseUntil: time,
  timeoutAt: time,
  lostAt: optional(time),
  minHoldUntil: optional(time),
  handler: optional(text),
  group: optional(text),
  turn: optional(number),
});
const shard = shape({ index: number, count: number, runId: text, token: number });
const record = shape({
  id: text,
  key: text,
  sequence: number,
  status: text,
  scheduledAt: optional(time),
  startedAt: time,
  finishedAt: optional(time),
  count: optional(number),
  until: optional(time),
});
const success = shape({ number, tick: time, at: time, runId: optional(text), result: optional(json) });
const timing = { startAt: optional(time), endAt: optional(time), jitterMs: optional(time) };
const storedOptions = shape({
  ...timing,
  timeoutMs: optional(time),
  leaseMs: optional(time),
  minHoldMs: optional(time),
  group: optional(text),
  catchUp: optional(text),
  retries: optional(number),
  retryDelayMs: optional(time),
  maxRetryDelayMs: optional(time),
});

/** Only types, and only of fields that decisions rest on: a later release may add fields and values. */
const STATE_FIELDS: { [Field in keyof TaskState]?: Check } = {
  sequence: number,
  forgetAt: time,
  declaration: shape({
    ...timing,
    schedule: optional(schedule),
    catchUp: text,
    retries: number,
    retryDelayMs: number,
    maxRetryDelayMs: optional(number),
    maxSuccessAgeMs: optional(number),
    description: optional(text),
    shards: optional(number),
  }),
  declaredAt: time,
  hosts: listOf(shape({ bootId: text, since: time, digest: text })),
  stored: shape({
    handler: text,
    schedule: optional(schedule),
    at: optional(time),
    input: optional(json),
    options: storedOptions,
    changedAt: number,
    since: optional(number),
    changeId: optional(text),
  }),
  feed: shape({
    last: number,
    base: number,
    lastAt: optional(time),
    followers: listOf(text),
    open: optional(listOf(text)),
  }),
  following: shape({
    key: text,
    cursor: number,
    cursorAt: optional(time),
    owed: optional(listOf((value) => listOf(number)(value) && (value as number[]).length === 2)),
    due: optional(listOf(success)),
  }),
  override: schedule,
  overrideProblem: text,
  nextTickAt: time,
  jitterCutAt: time,
  ranEarly: shape({ from: time, until: time }),
  dueTicks: listOf(time),
  trigger: pendingRun,
  retries: listOf(pendingRun),
  failedWork: listOf(shape({ ...work, workId: text, failedAt: time })),
  checkpoints: listOf(
    shape({ workId: text, shard: optional(number), token: number, number, leftAt: optional(time) }),
  ),
  holder,
  sharded: shape({
    runId: text,
    count: number,
    fresh: listOf(number),
    retries: listOf(shape({ index: number, attempt: number, notBefore: time })),
    running: listOf((value) => holder(value) && shape({ shard })(value)),
    succeeded: listOf(number),
    failed: listOf(shape({ index: number, status: text })),
    toDo: optional(shape(shards)),
    movedAt: time,
  }),
  minHoldUntil: time,
  failuresInARow: number,
  retention: shape({ keepMs: time, maxRuns: optional(number), lowerFrom: optional(time) }),
  pause: isObject,
  minHoldFrom: time,
  recheckAt: time,
  repairedAt: time,
  gap: record,
  lastRun: record,
  madeGood: listOf(text),
  lastSuccessAt: time,
  recentStatuses: listOf(text),
  commandIds: listOf(text),
  untrimmed: number,
};

function isBad(state: TaskState, field: keyof TaskState): boolean {
  return state[field] !== undefined && STATE_FIELDS[field]?.(state[field]) === false;
}

function badField(state: TaskState): string | undefined {
  for (const name in state) {
    const field = name as keyof TaskState;
    if (isBad(state, field)) return field;
  }
  const hasSchedule = state.override ?? state.declaration?.schedule;
  return hasSchedule && state.nextTickAt === undefined ? 'nextTickAt' : undefined;
}
