// The scripts of the upgrade on Redis. They need no rights beyond those of the store, so they empty a key and never delete it.
import { FORMAT_VERSION } from '../core/row/task-row.js';
import { KEY_NAMES, type Script, uncheckedScript, WRITE } from '../stores/redis/redis-scripts.js';

/** The keys of format 1, apart from `meta`. */
export const OLD_KEY_NAMES = [
  /** Hash: task key → a version, a space, and the JSON of controls and state. */
  'rows',
  /** A sorted set and a hash of the rows' wake times, and a sorted set of their keys. */
  'wake',
  'tidy',
  'names',
  /** Hash: record id → the record's JSON. */
  'records',
  /** Sorted set, in text order: for each record, three lines with its key as JSON, its sequence and its id. */
  'history',
  /** Sorted set: the same members, by age. */
  'ages',
  /** Sorted set: an instance's ids by the time until which it is live. */
  'instances',
];

/** The `format` from the cut-off until the last row has been converted. The scripts of both releases refuse it. */
export const CONVERTING = '1, being converted';

/** Redis serves nobody else while a script runs, so one looks at or drops about this many rows. */
const PER_LOOK = 2000;
/** How many rows or records are converted at a time. */
const PER_BATCH = 200;

function script(body: string): Script {
  return uncheckedScript(`
local ${OLD_KEY_NAMES.join(', ')} = unpack(KEYS, ${KEY_NAMES.length + 1})
-- An older instance goes on working if meta alone is lost.
format = format or (redis.call('HLEN', rows) > 0 and '1')
local step = redis.call('HGET', meta, 'step')
${body}`);
}

/** Answers the format, the id of the last step, the time of the cut-off, and how many rows and records are left. */
export const STATUS = script(`
answer(format) answer(step) answer(redis.call('HGET', meta, 'cutOffAt'))
answer(redis.call('HLEN', rows)) answer(redis.call('ZCARD', history))`);

/** Answers nothing once older instances have been cut off. */
export const LIVE_IDS = script(`
for _, id in ipairs(format == '1' and redis.call('ZRANGEBYSCORE', instances, now + 1, '+inf') or {}) do answer(id) end`);

/** Answers the cursor, and then each key and its row. With `onlyHeld` as `LIVE_IDS` does, and only rows with a lease. */
export const READ_ROWS = script(`
if input.onlyHeld and format ~= '1' then return { micros, 'ok', '0' } end
local cursor, page = unpack(redis.call('HSCAN', rows, input.cursor, 'COUNT', input.onlyHeld and ${PER_LOOK} or ${PER_BATCH}))
answer(cursor)
for at = 1, #page, 2 do
  if not input.onlyHeld or string.find(page[at + 1], '"leaseUntil":', 1, true) then answer(page[at]) answer(page[at + 1]) end
end`);

/** Answers the first members of `history` in the ranges, each followed by its record. */
export const READ_RECORDS = script(`
local left = ${PER_BATCH}
for _, range in ipairs(input) do
  for _, member in ipairs(left > 0 and redis.call('ZRANGEBYLEX', history, range[1], range[2], 'LIMIT', 0, left) or {}) do
    answer(member) answer(redis.call('HGET', records, string.match(member, '[^\\n]*$')))
    left = left - 1
  end
end`);

/** For what has been converted. Answers the value of each item, and then the first index entry of each range. */
export const LOOK_UP = script(`
for _, id in ipairs(input.ids or {}) do answer(string.match(redis.call('HGET', items, id) or '', ' (.*)')) end
for _, range in ipairs(input.ranges or {}) do
  answer(redis.call('ZRANGEBYLEX', index, '[' .. range.from, '(' .. range.before, 'LIMIT', 0, 1)[1])
end`);

/** Every script of an older release checks the format, so from here on they all fail. */
export const CUT_OFF = script(`
if format == '1' then
  redis.call('HSET', meta, 'format', '${CONVERTING}', 'cutOffAt', now, 'step', input.step, 'createdAt', createdAt or now)
end`);

/**
 * Writes what was made of some rows or records and removes those, unless another process has taken a step since they were
 * read. Answers whether it did. Redis refuses a script for want of memory only before its first write.
 */
export const CONVERT = script(`${WRITE}
if format ~= '${CONVERTING}' or step ~= input.lastStep then return reply end
redis.call('HSET', meta, 'step', input.step)
for _, change in ipairs(input.writes) do write(change, input.step) end
for _, key in ipairs(input.keys) do
  redis.call('HDEL', rows, key) redis.call('HDEL', tidy, key) redis.call('ZREM', wake, key) redis.call('ZREM', names, key)
end
for _, member in ipairs(input.members) do
  redis.call('HDEL', records, string.match(member, '[^\\n]*$'))
  redis.call('ZREM', history, member) redis.call('ZREM', ages, member)
end
answer(1)`);

/** Drops some of what no row or record led to. Once nothing is left, it opens the store to this release. */
export const FINISH = script(`
if format ~= '${CONVERTING}' or step ~= input.lastStep then return reply end
local left = 0
for _, set in ipairs({ wake, names, ages, instances }) do
  redis.call('ZREMRANGEBYRANK', set, 0, ${PER_LOOK})
  left = left + redis.call('ZCARD', set)
end
for _, hash in ipairs({ tidy, records }) do
  local cursor, page = '0', {}
  repeat cursor, page = unpack(redis.call('HSCAN', hash, cursor, 'COUNT', ${PER_LOOK})) until #page > 0 or cursor == '0'
  for at = 1, #page, 2 do redis.call('HDEL', hash, page[at]) end
  left = left + redis.call('HLEN', hash)
end
if left > 0 then return reply end
redis.call('HDEL', meta, 'step', 'cutOffAt', 'deletions', 'indexedDeletions', 'repairedDeletions')
redis.call('HSET', meta, 'format', '${FORMAT_VERSION}')`);
