// Every request is a script. Each replies with the server's time in microseconds, a verdict (`ok`, `late` or
// `other-format`), and then a flat list of values.
import { createHash } from 'node:crypto';
import { FORMAT_VERSION } from '../../core/row/task-row.js';
import { SORTABLE_DIGITS } from '../compare-and-set/backend.js';

/** The set of keys is fixed, however many tasks there are, so every script can name them all, as Redis Cluster asks. */
export const KEY_NAMES = [
  /** Hash: `format`, and `createdAt`, which changes if Redis loses our keys. */
  'meta',
  /** Hash: an item's id → its version, a space, and its value. */
  'items',
  /** Sorted set, all of score 0 and so in text order: the index entries. */
  'index',
  /** Hash: an item's id → the JSON list of its index entries. */
  'indexed',
];

/** The braces put all the keys in one cluster slot. */
export function redisKeys(prefix: string, names: string[] = KEY_NAMES): string[] {
  return names.map((name) => `${prefix}{task-lock}:${name}`);
}

/** Lua passes no more than about 8,000 to a command. */
const MAX_ARGUMENTS = 1000;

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

local format, createdAt = unpack(redis.call('HMGET', meta, 'format', 'createdAt'))
local input = cjson.decode(ARGV[2])
local reply = { micros, 'ok' }
local function answer(value) reply[#reply + 1] = value or '' end
`;

const CHECK_FORMAT = `
if format and format ~= '${FORMAT_VERSION}' then return { micros, 'other-format', format } end
`;

// Not only at boot, because Redis can come back from a restart empty.
const STAMP = `
if not format then
  createdAt = now
  redis.call('HSET', meta, 'format', '${FORMAT_VERSION}', 'createdAt', createdAt)
end
`;

/** Defines `write(change, version)` for a `Write`. Most changes of a row leave most of its index entries as they are. */
export const WRITE = `
local function write(change, version)
  local id, entries = change.id, change.value and change.index or {}
  local kept = change.ifLower and string.match(redis.call('HGET', items, id) or '', ' (%d+)$')
  if kept and tonumber(kept) <= tonumber(change.value) then return redis.call('HSET', items, id, version .. ' ' .. kept) end
  if change.value then redis.call('HSET', items, id, version .. ' ' .. change.value) else redis.call('HDEL', items, id) end
  local before, after = redis.call('HGET', indexed, id), #entries > 0 and cjson.encode(entries)
  if before == after then return end
  local stale = {}
  for _, entry in ipairs(before and cjson.decode(before) or {}) do stale[entry] = true end
  for _, entry in ipairs(entries) do
    if stale[entry] then stale[entry] = nil else redis.call('ZADD', index, '0', entry) end
  end
  for entry in pairs(stale) do redis.call('ZREM', index, entry) end
  if after then redis.call('HSET', indexed, id, after) else redis.call('HDEL', indexed, id) end
end
`;

// As `boundAt` does.
const BOUNDS = `
local function place(bound)
  if type(bound) == 'string' then return bound end
  local at = math.min(math.max(0, now + bound.inMs), ${Number.MAX_SAFE_INTEGER})
  return bound.prefix .. string.format('%0${SORTABLE_DIGITS}.0f', at)
end
local function bounds(range) return '[' .. place(range.from), '(' .. place(range.before) end
`;

/** Runs whatever format Redis holds. */
export function uncheckedScript(body: string): Script {
  const source = `${PRELUDE}${body}\nreturn reply`;
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

const script = (body: string): Script => uncheckedScript(CHECK_FORMAT + body);

/** Answers the eviction settings. It is a script because that reaches the one cluster node that has our keys. */
export const INSPECT = uncheckedScript(`
local info = redis.pcall('INFO', 'memory')
answer(type(info) == 'string' and string.match(info, 'maxmemory_policy:(%S+)'))
answer(type(info) == 'string' and string.match(info, '\\nmaxmemory:(%d+)'))`);

export const OPEN = script(`${STAMP}
answer(createdAt)`);

/** The `HDEL` deletes nothing, but a replica refuses it. Its rows may be stale, and must not answer that a key is held. */
export const READ = script(`
for first = 1, #input.ids, ${MAX_ARGUMENTS} do
  local last = math.min(first + ${MAX_ARGUMENTS} - 1, #input.ids)
  for _, item in ipairs(redis.call('HMGET', items, unpack(input.ids, first, last))) do answer(item) end
end
if input.isForChange then redis.call('HDEL', meta, '') end`);

/**
 * Answers `createdAt`, and then for each commit whether it landed. Redis refuses a script for want of memory only before
 * its first write, so no commit lands in part, and one that starts with a deletion lands even then.
 */
export const COMMIT = script(`${STAMP}${WRITE}
local function versionOf(id)
  local item = redis.call('HGET', items, id)
  return item and item ~= '' and string.match(item, '^[^ ]*') or nil
end

local function mayLand(commit)
  if commit.during and (now < commit.during.from or now >= commit.during['until']) then return false end
  for _, item in ipairs(commit.expected) do if versionOf(item.id) ~= item.version then return false end end
  return true
end

-- ioredis sends a command again when a lost connection took the reply.
local function hasLanded(commit)
  local version = versionOf(commit.writes[1].id)
  return version == commit.version or (commit.otherwise and version == commit.otherwise.version)
end

local function patch(edit)
  local value = edit and now < edit['until'] and string.match(redis.call('HGET', items, edit.id) or '', ' .*')
  if not value then return false end
  for _, piece in ipairs(edit.pieces) do
    local first, last = string.find(value, piece.from, 1, true)
    if not first then return false end
    value = string.sub(value, 1, first - 1) .. piece.to .. string.sub(value, last + 1)
  end
  redis.call('HSET', items, edit.id, edit.version .. value)
  return true
end

answer(createdAt)
for _, commit in ipairs(input) do
  local lands = mayLand(commit)
  if lands then for _, change in ipairs(commit.writes) do write(change, commit.version) end end
  answer((lands or hasLanded(commit) or patch(commit.otherwise)) and 1)
end`);

/** Answers, for each scan, how many entries it found and then those. */
export const SCAN = script(`${BOUNDS}
for _, scan in ipairs(input) do
  local command, first, last = 'ZRANGEBYLEX', bounds(scan)
  if scan.backwards then command, first, last = 'ZREVRANGEBYLEX', last, first end
  local found = redis.call(command, index, first, last, 'LIMIT', scan.offset or 0, scan.limit or -1)
  answer(#found)
  for _, entry in ipairs(found) do answer(entry) end
end`);

export const COUNT = script(`${BOUNDS}
for _, range in ipairs(input) do answer(redis.call('ZLEXCOUNT', index, bounds(range))) end`);

/**
 * Answers the channel for hints, and publishes `senderId` on it if there is one. Its name comes from that of a key,
 * because only keys get a client's own `keyPrefix`.
 */
export const HINT = script(`
local channel = string.gsub(meta, 'meta$', 'hints')
if input.senderId then redis.call('PUBLISH', channel, input.senderId) end
answer(channel)`);
