import type { Clock } from '../../../lib/core/clock.js';
import type { QuickRelease } from '../../../lib/core/store/quick-release.js';
import { fenceTokens } from '../../../lib/core/row/fences.js';
import { leasesOf } from '../../../lib/core/machine/shards/sharded-run.js';
import { newRow, type TaskRow } from '../../../lib/core/row/task-row.js';
import type { ChangeTarget, DueRows, RowWrite } from '../../../lib/core/store/task-store.js';
import { describeWrite } from './describe-write.js';
import { auditIndex } from './index-audit.js';
import type { Life, Trouble } from './ledger.js';
import { noteDeletion, noteWrite } from './note-write.js';
import { DAMAGES, Storage } from './storage.js';
import type { World } from './world.js';

export interface Snapshot {
  row: TaskRow;
  version: number;
  now: number;
  /** The true time. */
  since: number;
}

interface Lock {
  key: string;
  /** The name of the one fence whose token it keeps from changing. Absent for a lock on the row. */
  fence?: string;
  owner: object;
  since: number;
  until: number;
}

/** A healthy client lets go sooner than this. */
const LINGERING_MS = 20;
/** An instance reads its rows in turn, and so finds within this time that one has to be declared again. */
const AUDIT_MS = 16_000;

/** Far fewer than a real store gives, so that changes are often behind. */
const ENTRIES_PER_READ = 2;

/** The server: the memory store, with reads and writes as separate steps between which anything can happen. */
export class Database {
  readonly memory: Storage;
  private readonly versions = new Map<string, number>();
  private readonly damaged = new Map<string, Trouble>();
  private locks: Lock[] = [];
  /** How many entries transactions have sent to the inbox. */
  sentEntries = 0;

  constructor(private readonly world: World) {
    this.memory = new Storage({ now: () => world.storeNow } as Clock, (kind, id) =>
      noteDeletion(world, kind, id),
    );
  }

  /** As the engines last wrote it, whatever has been done to it since. */
  row(key: string) {
    return this.memory.soundRow(key);
  }

  read({ key, create }: ChangeTarget, owner: object, lockMs: number): Snapshot | 'busy' | 'missing' {
    if (this.isLocked(key, owner)) return 'busy';
    const inbox = this.world.plan.theme === 'inbox' ? this.readInbox(key) : undefined;
    const found = this.memory.row(key) ?? (create || inbox ? newRow(key) : undefined);
    if (!found) return 'missing';
    const row = inbox ? { ...found, inbox } : found;
    if (this.world.plan.rowLocks) this.lock(key, owner, lockMs);
    const { storeNow, now } = this.world;
    return { row, version: this.versions.get(key) ?? 0, now: Math.floor(storeNow), since: Math.floor(now) };
  }

  findDue({ queue, limit, except }: DueRows, targets: ChangeTarget[], owner: object) {
    const now = Math.floor(this.world.storeNow);
    const queued = this.memory.queued(queue);
    const isLeftOut = (key: string) =>
      except.includes(key) || targets.some((target) => target.key === key) || this.isLocked(key, owner);
    const keys = queued.filter(({ key, wakeAt }) => wakeAt <= now && !isLeftOut(key)).map(({ key }) => key);
    const nextAt = queued.find(({ wakeAt }) => wakeAt > now)?.wakeAt;
    return { keys: keys.slice(0, limit), hasMore: keys.length >= limit, nextAt };
  }

  write(snapshot: Snapshot, write: RowWrite | 'delete', owner: object, life: Life) {
    const { world } = this;
    const { key } = snapshot.row;
    if (this.isLocked(key, owner)) return 'changed';
    if (snapshot.version !== (this.versions.get(key) ?? 0)) return this.renewInPlace(snapshot, write, life);
    const row = this.row(key) ?? snapshot.row;
    const [before, after] = [row.state, write === 'delete' ? {} : write.state].map((state) =>
      fenceTokens(key, state),
    );
    const moved = [...before.keys(), ...after.keys()].filter((name) => before.get(name) !== after.get(name));
    if (moved.some((fence) => this.isLocked(key, owner, fence))) return 'busy';
    // A real store reads them only now, behind the fence.
    if (JSON.stringify(this.memory.findCommitted(write)) !== JSON.stringify(snapshot.row.committed))
      return 'changed';
    this.bump(key);
    this.memory.write(key, write);
    if (this.damaged.has(key)) {
      const wiped = write === 'delete' || write.state.declaredAt !== row.state.declaredAt;
      Object.assign(this.endDamage(key), { overwritten: true, forgotten: wiped ? row.state : undefined });
    }
    noteWrite(world, key, write, snapshot, life);
    if (write !== 'delete' && !write.holderOnly) auditIndex(world, this.row(key), write.index, snapshot.now);
    world.log?.(life.name, `writes ${key}: ${describeWrite(row, write, world.plan.startAt)}`);
    return 'done';
  }

  isAsRead({ row: { key }, version }: Snapshot) {
    return version === (this.versions.get(key) ?? 0) && !this.isLocked(key, {});
  }

  /** Says whether the conditional write landed. */
  release({ row, write, now, until }: QuickRelease, life: Life) {
    const { world } = this;
    const textOf = (it?: TaskRow) => JSON.stringify([it?.state, it?.controls, it?.applied, it?.damage]);
    if (textOf(this.memory.row(row.key)) !== textOf(row)) return false;
    const storeNow = Math.floor(world.storeNow);
    if (storeNow < now || storeNow >= until) return false;
    const since = Math.floor(world.now) - (storeNow - now);
    const snapshot = { row, version: this.versions.get(row.key) ?? 0, now, since };
    const landed = this.write(snapshot, write, {}, life) === 'done';
    if (landed) world.ledger.quickReleases++;
    return landed;
  }

  damage(key: string, how: keyof typeof DAMAGES) {
    const { ledger, now } = this.world;
    const sound = this.memory.row(key);
    if (!sound?.state.declaration || this.damaged.has(key)) return;
    const trouble = { from: now, to: Infinity, key };
    ledger.troubles.push(trouble);
    ledger.of(key).damages.push({ from: now, to: Infinity });
    this.damaged.set(key, trouble);
    this.memory.edit(key, DAMAGES[how](sound));
    this.bump(key);
    this.world.log?.('world', `damages ${key}: ${how}`);
  }

  restore(key: string) {
    if (!this.damaged.has(key)) return;
    this.memory.edit(key);
    this.endDamage(key);
    this.bump(key);
    this.world.log?.('world', `restores ${key}`);
  }

  lock(key: string, owner: object, forMs: number, fence?: string) {
    this.locks.push({ key, fence, owner, since: this.world.now, until: this.world.now + forMs });
  }

  /** Says whether the owner still had a lock. */
  unlock(owner: object) {
    const live = this.locks.filter((lock) => lock.until > this.world.now);
    this.locks = live.filter((lock) => lock.owner !== owner);
    return this.locks.length < live.length;
  }

  /** As the compare-and-set store does: a renewal needs only its leases to be unchanged, and keeps the row's index. */
  private renewInPlace(snapshot: Snapshot, write: RowWrite | 'delete', life: Life) {
    const { world } = this;
    if (world.plan.rowLocks || write === 'delete' || !write.holderOnly) return 'changed';
    const { key } = snapshot.row;
    const current = this.memory.row(key);
    if (!current || this.damaged.has(key)) return 'changed';
    let text = JSON.stringify(current.state);
    const renewed = leasesOf(write.state);
    for (const [index, lease] of leasesOf(snapshot.row.state).entries()) {
      const [from, to] = [JSON.stringify(lease), JSON.stringify(renewed[index])];
      if (from === to) continue;
      if (!text.includes(from) || world.storeNow >= lease.leaseUntil) return 'changed';
      text = text.replace(from, () => to);
    }
    const state = JSON.parse(text);
    this.memory.write(key, {
      controls: current.controls,
      state,
      index: this.memory.indexOf(key),
      entries: [],
    });
    this.bump(key);
    world.ledger.renewalsInPlace++;
    noteWrite(world, key, { ...write, state }, snapshot, life);
    world.log?.(life.name, `renews ${key} in place`);
    return 'done';
  }

  private readInbox(key: string) {
    const inbox = this.memory.inboxOf(key);
    if (!inbox || inbox.entries.length <= ENTRIES_PER_READ) return inbox;
    this.world.ledger.cutInboxes++;
    return { entries: inbox.entries.slice(0, ENTRIES_PER_READ), hasMore: true };
  }

  private bump(key: string) {
    this.versions.set(key, (this.versions.get(key) ?? 0) + 1);
  }

  private endDamage(key: string) {
    const { ledger, now, plan } = this.world;
    // After a repair, nothing starts for a lease.
    this.damaged.get(key).to = now + Math.max(AUDIT_MS, plan.leaseMs);
    this.damaged.delete(key);
    return Object.assign(ledger.of(key).damages.at(-1), { to: now });
  }

  private isLocked(key: string, asker: object, fence?: string) {
    const { now } = this.world;
    const lock = this.locks.find(
      (each) => each.key === key && each.fence === fence && each.owner !== asker && each.until > now,
    );
    // A host that works in slices keeps a row for one of them, and the holder has to get past that.
    if (lock && now - lock.since > LINGERING_MS)
      this.world.troubleFor(0, { key, sparesLeases: now - lock.since < this.world.plan.leaseMs / 8 });
    return lock !== undefined;
  }
}
