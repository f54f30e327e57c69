// Turns each write to a row into entries of the ledger.
import { createHash } from 'node:crypto';
import type { Checkpoint, StoredRecord } from '../../../lib/core/row/entries.js';
import type { Holder, StoredTask, TaskState } from '../../../lib/core/row/task-row.js';
import type { RowWrite } from '../../../lib/core/store/task-store.js';
import type { KeyLedger, Life, RowEntry, Tenure } from './ledger.js';
import { toDefinition } from './scheduling.js';
import type { World } from './world.js';

/** When the row was read, on the store's clock and in true time. */
type Read = { now: number; since: number };

export function noteWrite(world: World, key: string, write: RowWrite | 'delete', read: Read, life: Life) {
  const { ledger, now: at } = world;
  const storeAt = Math.max(read.now, ledger.storeTime(at));
  const seen = ledger.of(key);
  const state: TaskState = write === 'delete' ? {} : write.state;
  const { holder } = state;
  const before = seen.writes.at(-1);
  if (write !== 'delete') noteInbox(seen, write, at, life);
  const asked = seen.schedulings.filter((each) => each.life === life && each.settledAt >= read.since);
  const isCrowded = asked.length > 1;
  if (write === 'delete' || !write.holderOnly) {
    const definition = state.stored && toDefinition(state.stored);
    const mayHaveDropped = isCrowded && asked.some((each) => each.definition?.work !== definition?.work);
    const dropsWork =
      before?.definition?.work !== definition?.work ? 'surely' : mayHaveDropped ? 'maybe' : undefined;
    seen.writes.push({
      at,
      now: read.now,
      since: read.since,
      paused: write !== 'delete' && write.controls.paused,
      override: state.override,
      declaration: state.declaration,
      hosts: state.hosts,
      delayMs: delayOf(key, state.declaration?.jitterMs),
      hasRetry: Boolean(state.retries),
      dueTicks: state.dueTicks,
      nextTickAt: state.nextTickAt,
      following: state.following,
      definition,
      dropsWork,
      isCrowded,
      era: (before?.era ?? 0) + (dropsWork ? 1 : 0),
    });
  }
  if (write === 'delete') seen.deletions.push(at);

  const begin = (claim: Holder): Tenure => ({
    from: at,
    to: Infinity,
    holder: claim,
    startedAt: claim.startedAt,
    stored: { from: storeAt, to: Infinity },
    lapses: [],
    life,
    cancelledAt: Infinity,
    succeededAt: Infinity,
  });
  const update = (tenure: Tenure, claim: Holder) => {
    if (tenure.holder.leaseUntil < at) tenure.lapses.push({ from: tenure.holder.leaseUntil, to: at });
    tenure.holder = claim;
    if (holder.cancel) tenure.cancelledAt = Math.min(tenure.cancelledAt, at);
  };

  const { tenure } = seen;
  if (tenure && tenure.holder.token !== holder?.token) {
    // A repair forgets the holder, which cannot know. The key has to stay its own until its lease ends.
    const isForgotten = seen.damages.at(-1)?.forgotten && seen.damages.at(-1).to === at;
    const leaseEnd = Math.min(tenure.holder.leaseUntil, at + world.plan.leaseMs);
    tenure.to = isForgotten ? Math.max(at, leaseEnd) : at;
    tenure.endedBy = life;
    tenure.stored.to = isForgotten ? Infinity : storeAt;
  }
  if (holder && !seen.tenure) {
    const found = isCrowded ? undefined : rowAtClaim(holder, state.stored, before, seen.writes.at(-1));
    seen.tenures.push({
      ...begin(holder),
      found,
      shardCount: state.sharded?.runId === holder.runId ? state.sharded.count : undefined,
    });
  }
  if (holder) update(seen.tenure, holder);

  const running = holder && state.sharded?.runId === holder.runId ? state.sharded.running : [];
  for (const each of seen.shardTenures) {
    if (each.to < Infinity || running.some(({ token }) => token === each.holder.token)) continue;
    each.to = at;
    each.stored.to = storeAt;
  }
  for (const claim of running) {
    const { tenures } = seen.shard(claim.shard.index);
    const isNew = !tenures.some((each) => each.holder.token === claim.token);
    if (isNew) tenures.push(begin(claim));
    update(
      tenures.findLast((each) => each.holder.token === claim.token),
      claim,
    );
  }

  if (write === 'delete') return;
  noteRecords(seen, write, at);
  noteCheckpoints(seen, write, at);
  for (const entry of write.entries) {
    const name = `${entry.kind} ${entry.id}`;
    const stay = ledger.entries.get(name);
    if (stay?.to === Infinity) stay.entry = entry;
    else {
      seen.entries.push({ from: at, to: Infinity, entry, life });
      ledger.entries.set(name, seen.entries.at(-1));
    }
  }
}

function delayOf(key: string, jitterMs = 0) {
  return (
    jitterMs && Math.floor((createHash('sha256').update(key).digest().readUInt16BE() / 65_536) * jitterMs)
  );
}

export function noteDeletion({ ledger, now, log }: World, kind: string, id: string) {
  const stay = ledger.entries.get(`${kind} ${id}`);
  if (stay?.to !== Infinity) return;
  stay.to = now;
  log?.('store', `deletes ${kind} ${id}`);
}

function noteInbox(
  { schedulings }: KeyLedger,
  { taken, state: { stored } }: RowWrite,
  at: number,
  life: Life,
) {
  for (const call of schedulings) {
    if (call.isEnqueue && call.definition.at === undefined && call.definition.input === stored?.input)
      call.definition = toDefinition(stored);
    if (call.inbox && taken?.includes(call.inbox.id) && call.inbox.taken++ === 0)
      Object.assign(call, { life, to: at, settledAt: at });
  }
}

/** A claim can share its commit with a change that comes before or after it. */
function rowAtClaim({ token }: Holder, stored: StoredTask | undefined, before: RowEntry, after: RowEntry) {
  return stored?.changedAt < token ? after : before;
}

function noteCheckpoints(seen: KeyLedger, { entries }: RowWrite, at: number) {
  for (const { kind, value } of entries) {
    if (kind !== 'checkpoint') continue;
    const saved = JSON.parse((value as Checkpoint).json);
    const save = seen.allJobs.flatMap(({ saves }) => saves).find((each) => each.value === saved);
    if (!save.isInTransaction) save.storedAt = Math.min(save.storedAt, at);
  }
}

function noteRecords(seen: KeyLedger, { entries }: RowWrite, at: number) {
  for (const { kind, value } of entries) {
    if (kind !== 'run' && kind !== 'shard') continue;
    const record = value as StoredRecord;
    seen.records.push({ ...record, at });
    const { tenures } = record.shard ? seen.shard(record.shard.index) : seen;
    const run = tenures.findLast((each) => each.holder.runId === record.id);
    if (run && record.status === 'succeeded') run.succeededAt = Math.min(run.succeededAt, at);
    // A cancel can end a whole in its own commit, and then never shows on the holder.
    if (run && record.shards && record.status === 'cancelled')
      run.cancelledAt = Math.min(run.cancelledAt, at);
  }
}
