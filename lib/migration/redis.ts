// The upgrade on Redis. It cuts older instances off, and then moves records and rows to the new keys. Each batch is written
// and removed by one script, so the old keys hold exactly what is left to do, and any process can go on from there.
import { setTimeout as sleep } from 'node:timers/promises';
import { isObject, parseObject } from '../core/row/damage.js';
import type { Entry, StoredRecord } from '../core/row/entries.js';
import { type Controls, newRow } from '../core/row/task-row.js';
import type { UpgradeSettings } from '../core/store/task-store.js';
import { TaskLockError } from '../core/task-lock.error.js';
import { sortable, type Write } from '../stores/compare-and-set/backend.js';
import {
  areControls,
  BY,
  entryId,
  entryWrite,
  lastPart,
  newVersion,
  rowWrite,
  rowWrites,
  under,
} from '../stores/compare-and-set/layout.js';
import type { Evaluator } from '../stores/redis/redis-client.js';
import { KEY_NAMES, redisKeys } from '../stores/redis/redis-scripts.js';
import { ScriptRunner } from '../stores/redis/script-runner.js';
import { convertEntry, hasFailedShards, type Relatives } from './convert-history.js';
import { convertRow, retriedIds, type RowContext } from './convert-row.js';
import { type OldEntry, type OldRecord, type OldState, PARTS_PREFIX, partsKey } from './format-1.js';
import { awaitOlderInstances, type Signs } from './older-instances.js';
import { describeCounts, DryRunDone, type HeldKey, Progress } from './progress.js';
import * as scripts from './redis-scripts.js';

/** No lease depends on these calls, and a batch takes longer than any call of the store. */
const DEADLINE_MS = 20_000;
/** Processes that boot together would all read and convert the same batch, of which only one lands. */
const YIELD_MS = 100;

/** The bounds of those members of the old `history` whose key, as JSON, starts with this text. */
const startingWith = (text: string): [string, string] => [`[${text}`, `(${text}\x7f`];
const ALL_PARTS = startingWith(`"${PARTS_PREFIX}`);
const ALL_BUT_PARTS = [
  ['-', `(${ALL_PARTS[0].slice(1)}`],
  [`[${ALL_PARTS[1].slice(1)}`, '+'],
];

interface Batch {
  writes: Write[];
  /** What it was made from: keys of `rows`, and members of `history`. */
  keys: string[];
  members: string[];
  /** Where the scan of `rows` goes on. */
  cursor: string;
  held?: HeldKey[];
}

interface OldRow {
  key: string;
  stored: string;
  controls: Controls;
  /** Absent if the row is damaged. */
  state?: OldState;
}

/** Brings tasks in format 1 to format 2. It does nothing to any others. */
export async function upgradeRedis(
  evaluator: Evaluator,
  prefix: string,
  settings: UpgradeSettings,
): Promise<void> {
  const keys = redisKeys(prefix, [...KEY_NAMES, ...scripts.OLD_KEY_NAMES]);
  const redis = new ScriptRunner(evaluator, keys, DEADLINE_MS);
  const [format, , , rows, records] = (await redis.run(scripts.STATUS)).values;
  const isOld = format === '1' || format === scripts.CONVERTING;
  if (format === '1') await awaitOlderInstances(() => readSigns(redis), settings);
  if (settings.dryRun) {
    const counts = describeCounts(Number(rows), Number(records));
    settings.log(isOld ? `This would convert ${counts}.` : 'There are no tasks in format 1.');
    throw new DryRunDone();
  }
  if (!isOld) return;
  await redis.run(scripts.CUT_OFF, { step: newVersion() });
  await convertAll(redis, settings);
}

async function readSigns(redis: ScriptRunner): Promise<Signs> {
  const { now, values: liveIds } = await redis.run(scripts.LIVE_IDS);
  const held = new Map<string, string>();
  let cursor = '0';
  do {
    const page = await readRows(redis, cursor, true);
    for (const { key, state } of page.rows) held.set(key, JSON.stringify(state ?? {}));
    cursor = page.cursor;
  } while (cursor !== '0');
  return { now, liveIds, rows: Array.from(held, ([key, json]) => ({ key, json })) };
}

async function convertAll(redis: ScriptRunner, settings: UpgradeSettings): Promise<void> {
  const { keepMs } = settings;
  const progress = new Progress(settings);
  for (let cursor = '0'; ;) {
    const { now, values } = await redis.run(scripts.STATUS);
    const [format, lastStep, cutOffAt, rows, records] = values;
    if (format === '1') {
      throw new TaskLockError(
        'STORE_UNAVAILABLE',
        'Redis lost data while the tasks were being converted to format 2. Start again to convert what is left.',
      );
    }
    if (format !== scripts.CONVERTING) return progress.finish();
    if (rows === '0' && records === '0') {
      await redis.run(scripts.FINISH, { lastStep });
      continue;
    }
    // The history comes first, because a row's retries are looked up in it.
    const batch: Batch =
      records === '0'
        ? await convertRows(redis, cursor, { now, keepMs, cutOffAt: Number(cutOffAt) })
        : { ...(await convertRecords(redis, keepMs)), keys: [], cursor };
    const { held = [], ...change } = batch;
    if ((await redis.run(scripts.CONVERT, { ...change, lastStep, step: newVersion() })).values[0]) {
      progress.add('rows', batch.keys.length);
      progress.add('records', batch.members.length);
      progress.listHeld(held);
      cursor = batch.cursor;
    } else await sleep(YIELD_MS);
  }
}

/** Goes through each key's records oldest first. Its logs and shards go before them, since only the key leads to those. */
async function convertRecords(
  redis: ScriptRunner,
  keepMs: number,
): Promise<Pick<Batch, 'writes' | 'members'>> {
  const own = await readRecords(redis, ALL_BUT_PARTS);
  const keys = new Map(own.olds.map(({ key }) => [partsKey(key), key]));
  // What is left in the end are the logs and shards of keys that have no run.
  const ranges =
    own.members.length > 0 ? Array.from(keys.keys(), (it) => startingWith(`"${it}"`)) : [['-', '+']];
  const parts = await readRecords(redis, ranges);
  const { members, olds } = parts.members.length > 0 ? parts : own;
  const relatives = await findRelatives(redis, olds as OldRecord[]);
  const entries = olds.map((old) => convertEntry(old, keys.get(old.key) ?? old.key, keepMs, relatives));
  return { writes: entries.map(entryWrite), members };
}

/** `olds` leaves out a record that cannot be read, which no release shows. */
async function readRecords(
  redis: ScriptRunner,
  ranges: string[][],
): Promise<{ members: string[]; olds: OldEntry[] }> {
  const pairs = inPairs((await redis.run(scripts.READ_RECORDS, ranges)).values);
  const olds = pairs.flatMap(([member, json]) => {
    const old = parseObject<OldEntry>(json);
    const fits = old && member === [JSON.stringify(old.key), sortable(old.sequence), old.id].join('\n');
    return fits && typeof old.status === 'string' && old.startedAt >= 0 && (old.finishedAt ?? 0) >= 0
      ? [old]
      : [];
  });
  return { members: pairs.map(([member]) => member), olds };
}

async function findRelatives(redis: ScriptRunner, records: OldRecord[]): Promise<Relatives> {
  const retried = records.flatMap(({ retryOf, shard }) => (retryOf && !shard ? [retryOf] : []));
  const ranges = records
    .filter(hasFailedShards)
    .map(({ key, sequence }) => under(BY.sequence, 'shard', key, sortable(sequence)));
  const places = ranges.length > 0 ? (await redis.run(scripts.LOOK_UP, { ranges })).values : [];
  const shards = await findConverted(redis, 'shard', places.map(lastPart));
  return {
    workIds: await findWorkIds(redis, retried),
    shardCounts: new Map(shards.map(({ shard }) => [shard!.runId, shard!.count])),
  };
}

async function findWorkIds(redis: ScriptRunner, ids: string[]): Promise<Relatives['workIds']> {
  const runs = await findConverted(redis, 'run', ids);
  return new Map(runs.flatMap(({ id, workId }) => (workId === undefined ? [] : [[id, workId]])));
}

async function findConverted(
  redis: ScriptRunner,
  kind: 'run' | 'shard',
  ids: string[],
): Promise<StoredRecord[]> {
  if (ids.length === 0) return [];
  const { values } = await redis.run(scripts.LOOK_UP, { ids: ids.map((id) => entryId(kind, id)) });
  return values.flatMap((value) => parseObject<Entry<typeof kind>>(value)?.value ?? []);
}

async function convertRows(
  redis: ScriptRunner,
  from: string,
  times: Omit<RowContext, 'workIds'>,
): Promise<Batch> {
  const { rows, cursor } = await readRows(redis, from);
  const workIds = await findWorkIds(
    redis,
    rows.flatMap(({ state }) => (state ? retriedIds(state) : [])),
  );
  const held: HeldKey[] = [];
  const writes = rows.flatMap(({ key, stored, controls, state: old }) => {
    // Format 1 took an empty text for no row.
    if (stored === '') return [];
    const { state, index, entries, isDamaged, heldUntil } = convertRow(
      { key, controls, applied: controls },
      old,
      {
        ...times,
        workIds,
      },
    );
    if (heldUntil !== undefined) held.push({ key, timeoutAt: heldUntil });
    if (!isDamaged) return rowWrites(key, { controls, state: state!, index, entries }, {}).writes;
    // Its inputs may be anything, so they stay in the row. A text that is no state is kept for whoever wants to mend it.
    const data = state ? JSON.stringify(state) : `format 1: ${stored}`;
    return [rowWrite(key, controls, data, index), ...entries.map(entryWrite)];
  });
  return { writes, keys: rows.map(({ key }) => key), members: [], cursor, held };
}

async function readRows(
  redis: ScriptRunner,
  from: string,
  onlyHeld?: true,
): Promise<{ rows: OldRow[]; cursor: string }> {
  const [cursor = '0', ...found] = (await redis.run(scripts.READ_ROWS, { cursor: from, onlyHeld })).values;
  return {
    rows: inPairs(found).map(([key, stored]) => toOldRow(key, stored)),
    cursor,
  };
}

function toOldRow(key: string, stored: string): OldRow {
  const { controls, state } = parseObject<Partial<OldRow>>(stored.slice(stored.indexOf(' ') + 1)) ?? {};
  if (areControls(controls) && isObject(state)) return { key, stored, controls, state };
  // So that a repair does not start a task that was paused.
  const kept = parseObject(/"controls":(\{.*?\}),"state"/.exec(stored)?.[1] ?? '');
  return { key, stored, controls: areControls(kept) ? kept : newRow(key).controls };
}

function inPairs(values: string[]): [string, string][] {
  return values.flatMap((value, at) => (at % 2 ? [] : [[value, values[at + 1]!]]));
}
