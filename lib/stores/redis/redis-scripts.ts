// Every request is a script. Rows and records are decided and encoded in JavaScript. Each script replies with the
// server's time in microseconds, a verdict (`ok`, `late` or `other-format`), and then a flat list of values.
import { createHash } from 'node:crypto';
import { FORMAT_VERSION } from '../../core/row/task-row.js';
import { KEY_NAMES } from './redis-format.js';

export interface Script {
  source: string;
  sha: string;
}

// ARGV[1] is the request's deadline on the server's clock. A client may hold a command back while it is offline
// and deliver it long after its caller has given up, and it must then do nothing.
const PRELUDE = `
local ${KEY_NAMES.join(', ')} = unpack(KEYS)
local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if now >= tonumber(ARGV[1]) then return { micros, 'late' } end

local format, createdAt, deletions = unpack(redis.call('HMGET', meta, 'format', 'createdAt', 'deletions'))
if format and format ~= '${FORMAT_VERSION}' then return { micros, 'other-format', format } end

local input = cjson.decode(ARGV[2])
local reply = { micros, 'ok' }
local function answer(value) reply[#reply + 1] = value or '' end
`;

// Not only at boot, because Redis can come back from a restart empty.
const STAMP = `
if not format then
  createdAt = now
  redis.call('HSET', meta, 'format', '${FORMAT_VERSION}', 'createdAt', createdAt)
end
`;

// A missing row has a version too, which changes with each deletion. Otherwise a row that came and went would
// look unchanged, and a decision made before it could hand out a lower fencing token than it did.
const CURRENT_ROW = `
local function currentRow(key)
  local row = redis.call('HGET', rows, key)
  return row ~= '' and row or ('missing-' .. (deletions or 0) .. ' ')
end
`;

// Deletes nothing, but a replica refuses it. Its rows may be stale, and must not answer that a key is held.
// It goes last, because Redis no longer checks its memory limit once a script has written.
const REQUIRE_PRIMARY = `redis.call('HDEL', meta, '')`;

const PUT = `
local function put(list)
  for _, record in ipairs(list) do
    redis.call('HSET', records, record.id, record.json)
    redis.call('ZADD', history, 0, record.entry)
    redis.call('ZADD', ages, record.age, record.entry)
  end
end
`;

const ENTRIES = `
local function idOf(entry) return string.match(entry, '^.*\\n(.*)$') end
local function forget(entries)
  for _, entry in ipairs(entries) do
    redis.call('HDEL', records, idOf(entry))
    redis.call('ZREM', history, entry)
    redis.call('ZREM', ages, entry)
  end
  answer(#entries)
end
`;

export function script(body: string): Script {
  const source = `${PRELUDE}${body}\nreturn reply`;
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

/** Asks for the policy in a script, because that reaches the one cluster node that has our keys. */
export const OPEN = script(`${STAMP}
answer(createdAt)
local info = redis.pcall('INFO', 'memory')
answer(type(info) == 'string' and string.match(info, 'maxmemory_policy:(%S+)'))
answer(type(info) == 'string' and string.match(info, '\\nmaxmemory:(%d+)'))`);

export const LOAD_FOR_CHANGE = script(`${CURRENT_ROW}
for _, key in ipairs(input) do answer(currentRow(key)) end
${REQUIRE_PRIMARY}`);

/**
 * Answers nothing for a row that it wrote, and the current row for one that has changed since it was loaded.
 * With `onlyAt` it writes only during that millisecond.
 * Redis refuses a script for want of memory only before its first write, so no row is left without its records.
 */
export const COMPARE_AND_SET = script(`${STAMP}${CURRENT_ROW}${PUT}
local function apply(change)
  local key = change.key
  if change.row then
    if redis.call('HSET', rows, key, change.row) == 1 then redis.call('ZADD', names, 0, key) end
  else
    redis.call('HINCRBY', meta, 'deletions', 1)
    redis.call('HINCRBY', meta, 'indexedDeletions', 1)
    redis.call('HDEL', rows, key)
    redis.call('ZREM', names, key)
  end
  if change.wakeAt then redis.call('ZADD', wake, change.wakeAt, key) else redis.call('ZREM', wake, key) end
  if change.tidyAt then redis.call('HSET', tidy, key, change.tidyAt) else redis.call('HDEL', tidy, key) end
  put(change.records)
end

-- A holder whose event loop is slow would lose every race against the instances that record its skipped ticks. So a
-- renewal needs only its leases to be unchanged. The wake times stay, which at worst makes someone look too early.
local function renewInPlace(change, current)
  local row = string.match(current, ' .*')
  if not change.leases or not row then return false end
  for _, lease in ipairs(change.leases) do
    local first, last = string.find(row, lease.from, 1, true)
    if not first or now >= lease['until'] then return false end
    row = string.sub(row, 1, first - 1) .. lease.to .. string.sub(row, last + 1)
  end
  -- A version of its own, because the row is not the one that the caller has in mind.
  redis.call('HSET', rows, change.key, string.match(change.row, '^%S+') .. '+' .. row)
  return true
end

local isOnTime = not input.onlyAt or input.onlyAt == now
for _, change in ipairs(input.changes) do
  local current = currentRow(change.key)
  if isOnTime and string.match(current, '^%S*') == change.expected then
    apply(change)
    answer()
  elseif current == change.row then
    -- ioredis sends a command again when a lost connection took the reply.
    answer()
  elseif isOnTime and renewInPlace(change, current) then
    answer()
  else
    answer(current)
  end
end
${REQUIRE_PRIMARY}`);

export const CHECK_WRITABLE = script(`
redis.call('HSET', meta, 'probe', '')
redis.call('HDEL', meta, 'probe')`);

export const READ_ROWS = script(`
for _, key in ipairs(input) do answer(redis.call('HGET', rows, key)) end`);

export const READ_HISTORY = script(`${ENTRIES}
local entries = redis.call('ZREVRANGEBYLEX', history, input.to, input.from, 'LIMIT', 0, input.limit)
for _, entry in ipairs(entries) do answer(redis.call('HGET', records, idOf(entry))) end`);

export const FIND_RECORD = script(`
answer(redis.call('HGET', records, input.id))`);

export const PUT_RECORDS = script(`${STAMP}${PUT}
put(input)`);

export const TRIM_HISTORY = script(`${ENTRIES}
local surplus = redis.call('ZLEXCOUNT', history, input.from, input.to) - input.keep
local count = math.max(0, math.min(surplus, input.limit))
local entries = redis.call('ZRANGEBYLEX', history, input.from, input.to, 'LIMIT', 0, count)
if surplus >= 0 then
  local kept = input.keep > 0 and redis.call('ZREVRANGEBYLEX', history, input.to, input.from, 'LIMIT', input.keep - 1, 1)[1]
  local to = kept and '(' .. input.parts .. string.match(kept, '\\n(%d+)\\n') or input.partsTo
  for _, entry in ipairs(redis.call('ZRANGEBYLEX', history, '[' .. input.parts, to, 'LIMIT', 0, input.limit)) do
    entries[#entries + 1] = entry
  end
end
forget(entries)`);

export const PRUNE_HISTORY = script(`${ENTRIES}
forget(redis.call('ZRANGEBYSCORE', ages, '-inf', input.before, 'LIMIT', 0, input.limit))`);

/** Also sweeps, because instances that crash never leave. */
export const HEARTBEAT = script(`${STAMP}
local wasLive = true
for _, id in ipairs(input.ids) do
  wasLive = wasLive and (tonumber(redis.call('ZSCORE', instances, id)) or 0) > now
  redis.call('ZADD', instances, now + input.forMs, id)
end
redis.call('ZREMRANGEBYSCORE', instances, '-inf', now)
answer(wasLive and 'was-live')
answer(createdAt)`);

export const LEAVE = script(`
for _, id in ipairs(input.ids) do redis.call('ZREM', instances, id) end
redis.call('ZREMRANGEBYSCORE', instances, '-inf', now)`);

export const LIVE_INSTANCES = script(`
for _, bootId in ipairs(redis.call('ZRANGEBYSCORE', instances, now + 1, '+inf')) do answer(bootId) end`);
