import { groupsOf, handlerOf, isGroupQueue } from '../../core/limits/queues.js';
import { inPieces } from '../../core/pieces.js';
import { parseObject } from '../../core/row/damage.js';
import { ALL_TASKS, type Entry, ENTRY_KINDS, type EntryKind } from '../../core/row/entries.js';
import { INPUTS_NOT_READ } from '../../core/row/row-codec.js';
import { ALL_STATUSES, ANY_INSTANCE, type RowKind } from '../../core/row/row-index.js';
import type { TaskRow } from '../../core/row/task-row.js';
import {
  type Backlog,
  type ChangeOptions,
  type ChangeStatus,
  type ChangeTarget,
  type Decide,
  type DueKey,
  type EntryPage,
  type EntryRange,
  type Instance,
  type KeyFilter,
  type KeyPage,
  KEYS_PER_READ,
  type LimitsUsed,
  type Poll,
  POLL_PAGE_SIZE,
  type PollRequest,
  type RowsAt,
  type StoreConnection,
  type StoredCount,
} from '../../core/store/task-store.js';
import { type Backend, type Range, sortable } from './backend.js';
import { idsOfRow, rowAt, RowChanger } from './change-rows.js';
import {
  aheadUnder,
  BY,
  decodeEntry,
  decodeRow,
  dueUnder,
  entryId,
  entryWrite,
  entryWrites,
  instanceId,
  join,
  lastPart,
  newCommit,
  partsOf,
  past,
  rowId,
  toQueued,
  under,
} from './layout.js';
import { listGroups, pruneGroups, readBacklogs, readLimits } from './limit-items.js';

const LISTED_KINDS: RowKind[] = ['declared', 'stored', 'lock'];
/** A search has to look at each key, so it takes at least this many in a round trip. */
const KEYS_PER_SEARCH = 1000;
/** A server such as Redis serves nobody else during a call, so no call may be very long. */
const HANDLERS_PER_COUNT = 100;

type StoredInstance = Instance & { liveUntil: number };

/** The store's contract, for any server that can be a `Backend`. */
export class CompareAndSetConnection implements StoreConnection {
  private readonly changer: RowChanger;
  private readonly changes = new Set<Promise<unknown>>();

  constructor(
    private readonly backend: Backend,
    monotonic: () => number,
  ) {
    this.changer = new RowChanger(backend, monotonic);
  }

  async change(targets: ChangeTarget[], decide: Decide, options?: ChangeOptions): Promise<ChangeStatus[]> {
    const change = this.changer.change(targets, decide, options);
    this.changes.add(change);
    try {
      return await change;
    } finally {
      this.changes.delete(change);
    }
  }

  async read(wanted: string | string[], options?: { withoutInputs?: boolean }): Promise<RowsAt<TaskRow>> {
    const keys = [...new Set([wanted].flat())];
    const isBare = options?.withoutInputs;
    const { now, results } = await this.backend.read(isBare ? keys.map(rowId) : keys.flatMap(idsOfRow));
    const rowOf = (key: string, at: number): TaskRow | undefined =>
      isBare
        ? results[at] && decodeRow(key, results[at].value, INPUTS_NOT_READ)
        : rowAt(key, results, at).row;
    return { now, rows: keys.flatMap((key, at) => rowOf(key, at) ?? []) };
  }

  async checkWritable(): Promise<void> {
    await this.backend.commit([newCommit([{ id: 'probe', value: '' }]), newCommit([{ id: 'probe' }])]);
  }

  async poll({ withinMs, offset, queues = [], upstreams = [], failures, inbox }: PollRequest): Promise<Poll> {
    const firsts = [
      ...queues.map((queue) =>
        isGroupQueue(queue) ? dueUnder([BY.line, handlerOf(queue)], withinMs) : queueRange(queue, withinMs),
      ),
      ...upstreams.map((key) => under(BY.feed, key)),
      ...(failures ? [entryRange({ kind: 'failure', key: ALL_TASKS })] : []),
      ...(inbox ? [under(BY.inbox)] : []),
    ];
    const { now, results } = await this.backend.scan([
      { ...queueRange(ANY_INSTANCE, withinMs), offset, limit: POLL_PAGE_SIZE },
      ...firsts.map((range) => ({ ...range, limit: 1 })),
    ]);
    const poll: Poll = { now, rows: results[0]!.map(toQueued), queues: new Map(), feeds: new Map() };
    for (const [by, name = '', number, sequence] of results.slice(1).flat().map(partsOf)) {
      if (by === BY.sequence) poll.firstFailure = Number(sequence);
      else if (by === BY.inbox) poll.hasInbox = true;
      else if (by === BY.line) poll.queues.set(groupsOf(name), Number(number));
      else (by === BY.queue ? poll.queues : poll.feeds).set(name, Number(number));
    }
    return poll;
  }

  async listQueue(queue: string, limit: number, withinMs?: number): Promise<RowsAt<DueKey>> {
    const { now, results } = await this.backend.scan([{ ...queueRange(queue, withinMs), limit }]);
    return { now, rows: results[0]!.map(toQueued).map(({ key, wakeAt }) => ({ key, wakeAt })) };
  }

  async readBacklogs(handlers: string[], withinMs?: number): Promise<Backlog[]> {
    const backlogs: Backlog[] = [];
    for (const some of inPieces(handlers, HANDLERS_PER_COUNT))
      backlogs.push(...(await readBacklogs(this.backend, some, withinMs)));
    return backlogs;
  }

  listGroups(handler: string, limit: number, withinMs?: number): Promise<string[]> {
    return listGroups(this.backend, handler, limit, withinMs);
  }

  readLimits(handler: string, queues: string[]): Promise<LimitsUsed> {
    return readLimits(this.backend, handler, queues);
  }

  /** The index has the keys of each kind and status in order, so a page is a merge of those that the filter allows. */
  async listKeys(filter: KeyFilter, limit: number, after?: string): Promise<KeyPage> {
    const { kind, owner, statuses = ALL_STATUSES, search } = filter;
    const groups =
      kind && owner ? [[BY.owner, kind, owner]] : (kind ? [kind] : LISTED_KINDS).map((it) => [BY.kind, it]);
    const size = search ? Math.max(limit, KEYS_PER_SEARCH) : limit;
    const scans = groups.flatMap((group) =>
      statuses.map((status) => ({
        ...under(...group, status),
        ...(after !== undefined && { from: past(...group, status, after) }),
        limit: size,
      })),
    );
    const lists = (await this.backend.scan(scans)).results.filter((list) => list.length > 0);
    const merged = lists.flat().map(lastPart);
    const seen = (lists.length > 1 ? sortByBytes(merged) : merged).slice(0, size);
    const text = search?.toLowerCase();
    const keys = text ? seen.filter((key) => key.toLowerCase().includes(text)) : seen;
    if (keys.length > limit) return { keys: keys.slice(0, limit), next: keys[limit - 1] };
    return { keys, next: seen[size - 1] };
  }

  async nextOwners(kind: RowKind, after: string[]): Promise<(string | undefined)[]> {
    const before = past(BY.owner, kind);
    const scans = after.map((owner) => ({ from: past(BY.owner, kind, owner), before, limit: 1 }));
    return (await this.backend.scan(scans)).results.map(([first]) => first && partsOf(first)[2]);
  }

  async countStored(handlers: string[]): Promise<StoredCount[]> {
    const counts: StoredCount[] = [];
    for (const some of inPieces(handlers, HANDLERS_PER_COUNT)) {
      const groups = some.flatMap((handler) => ALL_STATUSES.map((status) => ({ handler, status })));
      const sizes = await this.backend.count(
        groups.map((it) => under(BY.owner, 'stored', it.handler, it.status)),
      );
      const totals = new Map<string, number>();
      for (const [at, { handler, status }] of groups.entries()) {
        const tasks = sizes[at]!;
        if (tasks > 0) totals.set(handler, (totals.get(handler) ?? 0) + tasks);
        if (tasks > 0 && status > 0) counts.push({ handler, status, tasks });
      }
      for (const [handler, tasks] of totals) counts.push({ handler, tasks });
    }
    return counts;
  }

  async findSuspects(limit: number): Promise<string[]> {
    const ranges = [dueUnder([BY.problem], 0), aheadUnder(BY.passed)];
    const { results } = await this.backend.scan(ranges.map((range) => ({ ...range, limit })));
    return [...new Set(results.flat().map(lastPart))];
  }

  /** Items are not meant to be edited, and nothing notices if one is. */
  async findEdited(): Promise<string[]> {
    return [];
  }

  async readEntries<Kind extends EntryKind>(page: EntryPage<Kind>): Promise<Entry<Kind>[]> {
    const { kind, limit, offset, oldestFirst } = page;
    const found = await this.backend.scan([{ ...entryRange(page), limit, offset, backwards: !oldestFirst }]);
    const places = found.results[0]!.map(partsOf).map(([, , , sequence, id = '']) => ({ sequence, id }));
    if (places.length === 0) return [];
    const { results } = await this.backend.read(places.map(({ id }) => entryId(kind, id)));
    return places.flatMap(({ sequence, id }, at) => {
      const entry = decodeEntry(kind, id, results[at]?.value);
      // A failure may have been moved since the scan.
      return entry && sortable(entry.sequence) === sequence ? [entry] : [];
    });
  }

  async findEntry<Kind extends EntryKind>(kinds: Kind[], id: string): Promise<Entry<Kind> | undefined> {
    const { results } = await this.backend.read(kinds.map((kind) => entryId(kind, id)));
    return kinds.flatMap((kind, at) => decodeEntry(kind, id, results[at]?.value) ?? [])[0];
  }

  async putEntries(entries: Entry[], taken?: string[]): Promise<void> {
    await this.backend.commit([newCommit(entryWrites(entries, taken))]);
  }

  async listInbox(limit: number, afterId = ''): Promise<Pick<Entry, 'id' | 'key'>[]> {
    const scan = { from: past(BY.inbox, afterId), before: past(BY.inbox), limit };
    const { results } = await this.backend.scan([scan]);
    return results[0]!.map(partsOf).map(([, id = '', key = '']) => ({ id, key }));
  }

  async moveFailure(failure: Entry<'failure'>, sequence?: number): Promise<boolean> {
    const id = entryId('failure', failure.id);
    const [item] = (await this.backend.read([id], true)).results;
    const stored = decodeEntry('failure', failure.id, item?.value);
    if (stored?.sequence !== failure.sequence) return false;
    const write = sequence === undefined ? { id } : entryWrite({ ...stored, sequence });
    return (await this.backend.commit([newCommit([write], [{ id, version: item!.version }])]))[0]!;
  }

  async deleteEntries(range: EntryRange, limit: number): Promise<number> {
    const found = (await this.backend.scan([{ ...entryRange(range), limit }])).results[0]!;
    const writes = found.map((place) => ({ id: entryId(range.kind, lastPart(place)) }));
    if (writes.length > 0) await this.backend.commit([newCommit(writes)]);
    return writes.length;
  }

  async pruneEntries(limit: number): Promise<boolean> {
    const scans = ENTRY_KINDS.map((kind) => ({ ...dueUnder([BY.expiry, kind], 0), limit }));
    const { now, results } = await this.backend.scan(scans);
    const ids = ENTRY_KINDS.flatMap((kind, at) =>
      results[at]!.map((place) => entryId(kind, lastPart(place))),
    );
    await this.deleteUnless<Entry>(ids, ({ expiresAt }) => expiresAt > now);
    return results.some((found) => found.length === limit);
  }

  pruneGroups(limit: number, after?: string): Promise<string | undefined> {
    return pruneGroups(this.backend, limit, after);
  }

  async heartbeat(instance: Instance, forMs: number): Promise<boolean> {
    const id = instanceId(instance.id);
    const { now, results } = await this.backend.read([id], true);
    const time = this.heartbeatTime(now);
    const value = JSON.stringify({ ...instance, liveUntil: time + forMs } satisfies StoredInstance);
    await this.backend.commit([newCommit([{ id, value, index: [join(BY.instance, instance.id)] }])]);
    return (parseObject<StoredInstance>(results[0]?.value ?? '')?.liveUntil ?? -Infinity) > time;
  }

  async leave(leaver?: string): Promise<void> {
    if (leaver !== undefined) await this.backend.commit([newCommit([{ id: instanceId(leaver) }])]);
    const { now, ids } = await this.findInstances();
    await this.deleteUnless<StoredInstance>(ids, ({ liveUntil }) => liveUntil > this.heartbeatTime(now));
  }

  async liveInstances(): Promise<RowsAt<Instance>> {
    const { now, ids } = await this.findInstances();
    const time = this.heartbeatTime(now);
    const rows: Instance[] = [];
    for (const item of (await this.backend.read(ids)).results) {
      const { liveUntil = -Infinity, ...instance } = parseObject<StoredInstance>(item?.value ?? '') ?? {};
      if (liveUntil > time) rows.push(instance as Instance);
    }
    return { now, rows };
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.changes);
    await this.backend.close();
  }

  /** The time by which instances are live, at the server's time `now`. */
  protected heartbeatTime(now: number): number {
    return now;
  }

  private async findInstances(): Promise<{ now: number; ids: string[] }> {
    const { now, results } = await this.backend.scan([under(BY.instance)]);
    return { now, ids: results[0]!.map((place) => instanceId(lastPart(place))) };
  }

  /** For items that a scan has found, and that may have been written again since. One that cannot be read is deleted. */
  private async deleteUnless<Value extends object>(
    ids: string[],
    isKept: (value: Value) => boolean,
  ): Promise<void> {
    for (const some of inPieces(ids, KEYS_PER_READ)) {
      const { results } = await this.backend.read(some);
      const commits = some.flatMap((id, at) => {
        const value = parseObject<Value>(results[at]?.value ?? '');
        return value && isKept(value) ? [] : newCommit([{ id }], [{ id, version: results[at]?.version }]);
      });
      if (commits.length > 0) await this.backend.commit(commits);
    }
  }
}

function queueRange(queue: string, withinMs?: number): Range {
  return withinMs === undefined ? under(BY.queue, queue) : dueUnder([BY.queue, queue], withinMs);
}

function entryRange({ kind, key, from = 0, before, isRoutine }: EntryRange): Range {
  const list = join(isRoutine ? BY.routine : BY.sequence, kind, key);
  return {
    from: join(list, sortable(from)),
    before: before === undefined ? past(list) : join(list, sortable(before)),
  };
}

/** As the index orders them. JavaScript's own order differs for characters beyond the first 65,536. */
function sortByBytes(keys: string[]): string[] {
  return keys
    .map((key) => Buffer.from(key))
    .sort((a, b) => a.compare(b))
    .map(String);
}
