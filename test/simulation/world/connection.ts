import { HeldRows, type QuickRelease } from '../../../lib/core/store/quick-release.js';
import { TaskLockError } from '../../../lib/core/task-lock.error.js';
import type { Entry } from '../../../lib/core/row/entries.js';
import { fenceTokens, requiredTokens } from '../../../lib/core/row/fences.js';
import type {
  ChangeOptions,
  ChangeStatus,
  ChangeTarget,
  Decide,
  Fence,
  Instance,
  PassFence,
  StoreConnection,
} from '../../../lib/core/store/task-store.js';
import type { Database, Snapshot } from './database.js';
import type { Host } from './host.js';
import { type Call, Link, unavailable, type Writes } from './link.js';
import { playRound } from './rounds.js';
import type { Transaction } from './transactions.js';
import type { World } from './world.js';

/** Stands in for TypeORM's manager: what a job hands to `onCommit` happens if and when the server commits. */
export interface Manager {
  onCommit?: () => void;
  checkpoint?: Entry;
  /** For a transaction of the job's own, once it has passed the fence. */
  commit?: () => Promise<void>;
}

const COMPARE_AND_SET_ROUNDS = 3;

/** A store that is as awkward as the contract of `StoreConnection` allows. */
export class Connection implements StoreConnection {
  readonly sendHint?: StoreConnection['sendHint'];
  readonly listenForHints?: StoreConnection['listenForHints'];
  readonly addToInbox?: StoreConnection['addToInbox'];
  private readonly link: Link;
  private readonly database: Database;
  private readonly heldRows = new HeldRows(() => this.host.monotonic());

  constructor(
    private readonly world: World,
    private readonly host: Host,
    private readonly deadlineMs: number,
  ) {
    this.link = new Link(world, host, deadlineMs);
    this.database = world.database;
    if (world.plan.theme === 'inbox') {
      this.addToInbox = (transaction: Transaction, entry) =>
        this.onServer(() => {
          const commit = this.database.memory.prepareForInbox(entry);
          transaction.entries.push({ id: entry.id, order: ++this.database.sentEntries, commit });
        });
    }
    if (world.hints.exist) {
      this.sendHint = (senderId) => world.hints.send(senderId);
      this.listenForHints = (onHint) => world.hints.listen(host, onHint);
    }
  }

  /** With row locks, a release is first tried in one round trip, as on a SQL server. */
  change(targets: ChangeTarget[], decide: Decide, options: ChangeOptions = {}): Promise<ChangeStatus[]> {
    if (options.due?.some(({ round }) => round)) return this.changeWithRounds(targets, decide, options);
    if (!this.world.plan.rowLocks) return this.readAndWrite(targets, decide, options);
    const withRowLock = () => this.readAndWrite(targets, this.heldRows.remembering(decide), options);
    const release = options.release && this.heldRows.decideRelease(targets[0].key, decide);
    if (!release) return withRowLock();
    return this.release(release).then((landed) => (landed ? (['done'] as ChangeStatus[]) : withRowLock()));
  }

  private async changeWithRounds(targets: ChangeTarget[], decide: Decide, options: ChangeOptions) {
    const due = options.due.filter(({ round }) => !round);
    const statuses =
      targets.length + due.length > 0 ? await this.change(targets, decide, { ...options, due }) : [];
    const keys = targets.map(({ key }) => key);
    for (const each of options.due.filter(({ round }) => round))
      statuses.push(...(await playRound(this.world, this.host, this.link, each, keys, decide)));
    return statuses;
  }

  private release(release: QuickRelease) {
    const writes = release.write.entries.length > 0 ? 'records' : 'rows';
    return this.link.ask(() => this.database.release(release, this.host.life), writes);
  }

  /** Reads in one round trip, decides on the host, writes in another, and starts over on rows that changed. */
  private readAndWrite(asked: ChangeTarget[], decide: Decide, options: ChangeOptions) {
    const { link, database, host } = this;
    const { lockMs = this.deadlineMs, due = [] } = options;
    const targets = [...asked];
    const statuses = new Map<string, ChangeStatus>();

    const read = (call: Call<ChangeStatus[]>, open: ChangeTarget[], round: number) => {
      if ((open.length === 0 && round > 0) || round === COMPARE_AND_SET_ROUNDS) {
        return call.resolve(targets.map(({ key }) => statuses.get(key) ?? 'busy'));
      }
      link.request(call, () => {
        if (this.world.plan.rowLocks && link.refuses(call, 'rows')) return;
        const snapshots: Snapshot[] = [];
        const searches = round === 0 ? due.map((each) => database.findDue(each, asked, call)) : [];
        const further = searches.flatMap(({ keys }) => keys).map((key) => ({ key, create: false }));
        for (const target of [...open, ...further]) {
          const found = database.read(target, call, lockMs);
          if (typeof found === 'string') statuses.set(target.key, found);
          else snapshots.push(found);
        }
        link.reply(call, () => {
          targets.push(...further);
          searches.forEach(({ keys, hasMore, nextAt }, at) => due[at].onFound(keys, hasMore, nextAt));
          write(call, snapshots, round);
        });
      });
    };

    const write = (call: Call<ChangeStatus[]>, snapshots: Snapshot[], round: number) => {
      const writes = snapshots.map((snapshot) => {
        const first = decide(snapshot.row, snapshot.now);
        const committed = database.memory.findCommitted(first);
        return committed ? decide((snapshot.row = { ...snapshot.row, committed }), snapshot.now) : first;
      });
      const commit = () => {
        snapshots.forEach((snapshot, index) => {
          const status = writes[index] ? database.write(snapshot, writes[index], call, host.life) : 'done';
          if (status !== 'changed') statuses.set(snapshot.row.key, status);
        });
        database.unlock(call);
      };
      const goOn = () =>
        read(
          call,
          targets.filter(({ key }) => !statuses.has(key)),
          round + 1,
        );
      if (!writes.some(Boolean)) {
        commit();
        return goOn();
      }
      const hasRecords = writes.some((each) => typeof each === 'object' && each.entries.length > 0);
      host.mayStall(() =>
        link.request(call, () => {
          if (link.refuses(call, hasRecords ? 'records' : 'rows')) return database.unlock(call);
          commit();
          link.reply(call, goOn);
        }),
      );
    };

    return link.call<ChangeStatus[]>((call) => read(call, asked, 0));
  }

  async transaction<T>(fence: Fence, work: (manager: any) => Promise<T>) {
    const manager: Manager = {};
    const value = await work(manager);
    await this.passFence(fence, manager);
    await this.commit(manager);
    return value;
  }

  /** `send` answers with the transaction that it stands for. */
  fenced<T>(fence: Fence, work: (pass: PassFence) => Promise<T>) {
    return work(async (send) => {
      const manager = send('the statement') as Manager;
      await this.passFence(fence, manager);
      manager.commit = () => this.commit(manager);
    });
  }

  addCheckpoint(transaction: Manager | (() => Manager), entry: Entry) {
    const manager = typeof transaction === 'function' ? transaction() : transaction;
    return this.onServer(() => (manager.checkpoint = entry));
  }

  private async passFence(fence: Fence, manager: Manager) {
    const { link, database } = this;
    const holds = await link.ask(() => {
      const required = requiredTokens(fence);
      // The key's own comes in any case, because a transaction is open for as long as it has a lock.
      for (const name of new Set([fence.key, ...required.map(([each]) => each)]))
        database.lock(fence.key, manager, fence.leaseMs, name);
      const tokens = fenceTokens(fence.key, database.row(fence.key)?.state ?? {});
      return required.every(([name, token]) => tokens.get(name) === token);
    }, 'rows');
    try {
      if (!holds) throw new TaskLockError('LOCK_LOST', 'The fence has moved.');
      fence.assertHeld();
    } catch (error) {
      database.unlock(manager);
      throw error;
    }
  }

  private async commit(manager: Manager) {
    const { link, database, host } = this;
    await new Promise<void>((resolve) => host.mayStall(resolve));
    const committed = await link.ask(() => {
      const open = database.unlock(manager);
      if (open && manager.checkpoint) database.memory.putNow(manager.checkpoint);
      if (open) manager.onCommit?.();
      return open;
    });
    if (!committed) throw unavailable('the server ended an idle transaction');
  }

  /** A write of the app's own. */
  onServer(write: () => void) {
    return this.link.ask(write, 'rows');
  }

  heartbeat(instance: Instance, forMs: number) {
    const bootId = instance.id;
    const { life } = this.host;
    life.bootId = bootId;
    return this.link.ask(() => {
      const { now } = this.world;
      if (Math.floor(now) < life.lapsesAt) life.lapsesAt = Math.floor(now) + forMs;
      this.world.log?.(life.name, `is live as ${bootId}`);
      return this.database.memory.heartbeat(instance, forMs);
    }, 'rows');
  }

  checkWritable(withHistory: boolean) {
    return this.link.ask(() => {}, withHistory ? 'records' : 'rows');
  }

  read = this.forward('read');
  poll = this.forward('poll');
  listQueue = this.forward('listQueue');
  readBacklogs = this.forward('readBacklogs');
  listGroups = this.forward('listGroups');
  readLimits = this.forward('readLimits');
  listKeys = this.forward('listKeys');
  nextOwners = this.forward('nextOwners');
  countStored = this.forward('countStored');
  findSuspects = this.forward('findSuspects');
  findEdited = this.forward('findEdited');
  readEntries = this.forward('readEntries');
  findEntry = this.forward('findEntry');
  listInbox = this.forward('listInbox');
  putEntries = this.forward('putEntries', 'records');
  moveFailure = this.forward('moveFailure', 'rows');
  deleteEntries = this.forward('deleteEntries', 'rows');
  pruneEntries = this.forward('pruneEntries', 'rows');
  leave = this.forward('leave', 'rows');
  liveInstances = this.forward('liveInstances');

  /** A round trip draws random numbers, which would change the seeds of the themes that have no groups. */
  async pruneGroups(limit: number, after?: string) {
    return this.world.plan.groups ? this.forward('pruneGroups', 'rows')(limit, after) : undefined;
  }

  async close() {
    // Calls that are under way go on, until the process exits.
  }

  private forward<Name extends Exclude<keyof StoreConnection, 'transaction' | 'fenced'>>(
    name: Name,
    writes?: Writes,
  ) {
    const send = (...args: unknown[]) =>
      this.link.ask(() => (this.database.memory[name] as any)(...args), writes);
    return send as StoreConnection[Name];
  }
}
