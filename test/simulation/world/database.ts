import type { Clock } from '../../../lib/core/clock.js';
import { fenceToken, newRow, type TaskRow } from '../../../lib/core/task-row.js';
import type { ChangeTarget, RowWrite } from '../../../lib/core/task-store.js';
import { MemoryConnection } from '../../../lib/stores/memory/memory.connection.js';
import { describeWrite } from './describe-write.js';
import type { Life } from './ledger.js';
import type { World } from './world.js';

export interface Snapshot {
  row: TaskRow;
  version: number;
  now: number;
}

interface Lock {
  key: string;
  /** A fence lock only stops a change of the key's fence token. */
  kind: 'row' | 'fence';
  owner: object;
  since: number;
  until: number;
}

/** A healthy client lets go sooner than this. */
const LINGERING_MS = 20;

/** The server: the memory store, with reads and writes as separate steps between which anything can happen. */
export class Database {
  readonly memory: MemoryConnection;
  private readonly versions = new Map<string, number>();
  private locks: Lock[] = [];

  constructor(private readonly world: World) {
    this.memory = new MemoryConnection({ now: () => world.now } as Clock);
  }

  /** The memory store does its work before it returns its promise. */
  row(key: string) {
    let found: TaskRow | undefined;
    void this.memory.change([{ key, create: false }], (row) => void (found = row));
    return found;
  }

  read({ key, create }: ChangeTarget, owner: object, lockMs: number): Snapshot | 'busy' | 'missing' {
    if (this.isLocked(key, 'row', owner)) return 'busy';
    const row = this.row(key) ?? (create ? newRow(key) : undefined);
    if (!row) return 'missing';
    if (this.world.plan.rowLocks) this.lock(key, 'row', owner, lockMs);
    return { row, version: this.versions.get(key) ?? 0, now: Math.floor(this.world.now) };
  }

  write({ row, version, now }: Snapshot, write: RowWrite | 'delete', owner: object, life: Life) {
    const { key } = row;
    if (version !== (this.versions.get(key) ?? 0) || this.isLocked(key, 'row', owner)) return 'changed';
    const movesFence = fenceToken(row.state) !== (write === 'delete' ? 0 : fenceToken(write.state));
    if (movesFence && this.isLocked(key, 'fence', owner)) return 'busy';
    this.versions.set(key, version + 1);
    void this.memory.change([{ key, create: true }], () => write);
    this.world.ledger.noteWrite(key, write, now, life);
    this.world.log?.(life.name, `writes ${key}: ${describeWrite(row, write, this.world.plan.startAt)}`);
    return 'done';
  }

  lock(key: string, kind: Lock['kind'], owner: object, forMs: number) {
    this.locks.push({ key, kind, owner, since: this.world.now, until: this.world.now + forMs });
  }

  /** Says whether the owner still had a lock. */
  unlock(owner: object) {
    const live = this.locks.filter((lock) => lock.until > this.world.now);
    this.locks = live.filter((lock) => lock.owner !== owner);
    return this.locks.length < live.length;
  }

  private isLocked(key: string, kind: Lock['kind'], asker: object) {
    const { now } = this.world;
    const lock = this.locks.find(
      (each) => each.key === key && each.kind === kind && each.owner !== asker && each.until > now,
    );
    if (lock && now - lock.since > LINGERING_MS) this.world.troubleFor(0);
    return lock !== undefined;
  }
}
