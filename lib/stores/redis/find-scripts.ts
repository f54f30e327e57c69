// The scripts that look through many rows, and inside them.
import { FEED_MARK, LAST_SUCCESS_MARK, STORED_MARK } from '../../core/row-marks.js';
import { POLL_PAGE_SIZE, SCAN_PAGE_SIZE } from '../../core/store/task-store.js';
import { script } from './redis-scripts.js';

/** Redis serves nobody else while a script runs, so each looks through a bounded number of rows. */
const ROWS_PER_SCRIPT = 10_000;
/** For a script that stops once it has found enough. */
const ROWS_PER_STEP = 500;

const MARKS = `
local function has(row, text) return string.find(row, text, 1, true) end
local function matches(row, marks)
  for _, mark in ipairs(marks.has) do if not has(row, mark) then return false end end
  for _, mark in ipairs(marks.lacks) do if has(row, mark) then return false end end
  return marks.paused == nil or marks.paused == (has(row, '"paused":true') ~= nil)
end
local function matchesAny(row, list)
  for _, marks in ipairs(list) do if matches(row, marks) then return true end end
end
local function after(row, mark, pattern)
  local _, last = has(row, mark)
  return last and string.match(row, pattern, last + 1) or ''
end
`;

/** Answers the rank to go on from, and then four values for each find: its kind, a key or handler, and two numbers. */
export const POLL = script(`${MARKS}
local function found(kind, name, first, second) answer(kind) answer(name) answer(first) answer(second) end
local count = math.min(redis.call('ZCOUNT', wake, '-inf', now + input.withinMs) - input.rank, ${ROWS_PER_SCRIPT})
local due = count > 0 and redis.call('ZRANGE', wake, input.rank, input.rank + count - 1, 'WITHSCORES') or {}
local listed, expired, handlers = 0, 0, {}
answer(count == ${ROWS_PER_SCRIPT} and input.rank + count)
for index = 1, #due, 2 do
  local key, wakeAt = due[index], due[index + 1]
  local row = redis.call('HGET', rows, key) or ''
  if matches(row, input.awaitsHandler) then
    local handler = after(row, '${STORED_MARK}', '^[^"]*')
    if not handlers[handler] then found('handler', handler, wakeAt) end
    handlers[handler] = true
  elseif not has(row, '"forgetAt":') then
    found('due', key, wakeAt, redis.call('HGET', tidy, key))
    listed = listed + 1
    if listed == ${POLL_PAGE_SIZE} then
      reply[3] = input.rank + (index + 1) / 2
      break
    end
  elseif input.rank == 0 and expired < ${POLL_PAGE_SIZE} and tonumber(wakeAt) <= now then
    found('expired', key)
    expired = expired + 1
  end
end
for _, key in ipairs(input.rank == 0 and input.watchedKeys or {}) do
  local row = redis.call('HGET', rows, key)
  if row and has(row, '${FEED_MARK}') then
    found('watched', key, after(row, '${FEED_MARK}', '^%d*'), after(row, '${LAST_SUCCESS_MARK}', '^%d*'))
  end
end`);

/** Answers the rank to go on from if it found too few, and then the key and wakeAt of each due row with the marks. */
export const POLL_HANDLER = script(`${MARKS}
local last = redis.call('ZCOUNT', wake, '-inf', now + input.withinMs) - 1
local rank, left = input.rank, input.limit
answer()
while rank <= last and left > 0 and rank < input.rank + ${ROWS_PER_SCRIPT} do
  local due = redis.call('ZRANGE', wake, rank, math.min(rank + ${ROWS_PER_STEP} - 1, last), 'WITHSCORES')
  for index = 1, #due, 2 do
    if left > 0 and matches(redis.call('HGET', rows, due[index]) or '', input.marks) then
      answer(due[index]) answer(due[index + 1])
      left = left - 1
    end
  end
  rank = rank + ${ROWS_PER_STEP}
end
if rank <= last and left > 0 then reply[3] = rank end`);

// See `ScanFilter`.
const IS_SUSPECT = `
local function isSuspect(key, row, live)
  if has(row, '"forgetAt":') and string.sub(row, -2) == '}}' then return false end
  local state = cjson.decode(string.match(row, '^%S+ (.*)$')).state
  local wakeAt = tonumber(redis.call('ZSCORE', wake, key))
  if wakeAt and wakeAt <= now then return true end
  if not state.declaration then return state.hosts or not state.sequence end
  for _, mark in ipairs(input.marks) do if has(row, mark) then return true end end
  local maxAge = state.declaration.maxSuccessAgeMs
  if maxAge and (state.lastSuccessAt or state.declaredAt) + maxAge < now then return true end
  if state.sequence / 1000 > now then return true end
  if state.stored and live['/' .. state.stored.handler] then return false end
  for _, host in ipairs(state.hosts or {}) do if live[host.bootId] then return false end end
  return input.liveBootIds
end
`;

/** Answers the cursor, and then the keys. With `marks`, only those of suspects. */
export const SCAN = script(`${MARKS}${IS_SUSPECT}
local page = redis.call('HSCAN', rows, input.cursor, 'COUNT', input.marks and ${ROWS_PER_SCRIPT} or ${SCAN_PAGE_SIZE})
local live = {}
for _, bootId in ipairs(input.liveBootIds or {}) do live[bootId] = true end
for _, handler in ipairs(input.liveHandlers or {}) do live['/' .. handler] = true end
answer(page[1])
for index = 1, #page[2], 2 do
  local key, isRead, isWanted = page[2][index], true, true
  if input.marks then isRead, isWanted = pcall(isSuspect, key, page[2][index + 1], live) end
  if isWanted or not isRead then answer(key) end
end`);

/** Answers the cursor, and then for each handler its name, its rows, and those that match each of `states`. */
export const COUNT_STORED = script(`${MARKS}
local page = redis.call('HSCAN', rows, input.cursor, 'COUNT', ${ROWS_PER_SCRIPT})
local handlers = {}
for index = 2, #page[2], 2 do
  local row = page[2][index]
  if matches(row, input.isStored) then
    local name = after(row, '${STORED_MARK}', '^[^"]*')
    local counts = handlers[name] or { tasks = 0 }
    handlers[name] = counts
    counts.tasks = counts.tasks + 1
    for state, list in ipairs(input.states) do
      if matchesAny(row, list) then counts[state] = (counts[state] or 0) + 1 end
    end
  end
end
answer(page[1])
for name, counts in pairs(handlers) do
  answer(name) answer(counts.tasks)
  for state = 1, #input.states do answer(counts[state] or 0) end
end`);

// An old instance adds and deletes rows without keeping `names`. If it has deleted none since the last repair, `names`
// has no key too many, and so is right if it has as many as there are rows.
const UNINDEXED_DELETIONS = `
local unindexedDeletions = (deletions or 0) - (redis.call('HGET', meta, 'indexedDeletions') or 0)
`;

/**
 * Answers 'stale' if `names` needs a repair. Otherwise it answers 'sound', the key to go on after, and then each key
 * that passes the filter and its row.
 */
export const LIST = script(`${MARKS}${UNINDEXED_DELETIONS}
local isSound = unindexedDeletions == tonumber(redis.call('HGET', meta, 'repairedDeletions') or 0)
  and redis.call('ZCARD', names) == redis.call('HLEN', rows)
if not isSound and not input.isRepaired then return { micros, 'ok', 'stale' } end

local function hasPieces(key)
  local text, from = string.lower(key), 1
  for _, piece in ipairs(input.pieces) do
    local _, last = string.find(text, piece, from, true)
    if not last then return false end
    from = last + 1
  end
  return true
end

local from, left = input.after and '(' .. input.after or '-', input.limit
answer('sound') answer()
for _ = 1, ${ROWS_PER_SCRIPT / ROWS_PER_STEP} do
  local keys = redis.call('ZRANGEBYLEX', names, from, '+', 'LIMIT', 0, ${ROWS_PER_STEP})
  for _, key in ipairs(keys) do
    local row = hasPieces(key) and redis.call('HGET', rows, key)
    reply[4] = key
    if row and matchesAny(row, input.marks) then
      answer(key) answer(row)
      left = left - 1
      if left == 0 then return reply end
    end
  end
  if #keys < ${ROWS_PER_STEP} then
    reply[4] = ''
    break
  end
  from = '(' .. reply[4]
end`);

/** One step of a repair of `names`. Answers the cursor, and the count of deletions that a repair from now would cover. */
export const ADD_NAMES = script(`${UNINDEXED_DELETIONS}
local page = redis.call('HSCAN', rows, input.cursor, 'COUNT', ${ROWS_PER_SCRIPT})
for index = 1, #page[2], 2 do redis.call('ZADD', names, 0, page[2][index]) end
answer(page[1]) answer(tostring(unindexedDeletions))`);

/** One step of its second half. Answers the cursor. */
export const DROP_NAMES = script(`
local page = redis.call('ZSCAN', names, input.cursor, 'COUNT', ${ROWS_PER_SCRIPT})
for index = 1, #page[2], 2 do
  if redis.call('HEXISTS', rows, page[2][index]) == 0 then redis.call('ZREM', names, page[2][index]) end
end
if page[1] == '0' then redis.call('HSET', meta, 'repairedDeletions', input.deletions) end
answer(page[1])`);
