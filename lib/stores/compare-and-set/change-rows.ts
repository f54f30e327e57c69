import { leasesOf } from '../../core/machine/shards/sharded-run.js';
import { type Inputs, splitInputs } from '../../core/row/row-codec.js';
import { newRow, type TaskRow, type TaskState } from '../../core/row/task-row.js';
import { HeldRows } from '../../core/store/quick-release.js';
import type {
  ChangeOptions,
  ChangeStatus,
  ChangeTarget,
  Decide,
  DueRows,
  RowWrite,
} from '../../core/store/task-store.js';
import type { Backend, Commit, Item, Patch } from './backend.js';
import { DueRowFinder } from './due-rows.js';
import { readInboxes } from './inbox.js';
import {
  decodeRow,
  INPUT_NAMES,
  inputId,
  inputWrites,
  LAST_DELETION,
  newCommit,
  newVersion,
  rowId,
  rowWrites,
} from './layout.js';
import { type RoundRows, takeRound } from './take-round.js';

/** Each lost round means that someone else got through. After this many, the rest of the batch stops waiting. */
const MAX_ROUNDS = 8;
/** Bounds how far the time of a decision without a read can be off, if the server's clock has just jumped ahead. */
const QUICK_CLAIM_LAG_MS = 10;

/** What a commit has to know of the row that it replaces. */
interface Basis {
  expected: Commit['expected'];
  inputs: Inputs;
}

/**
 * Reads the rows, decides here, and commits each row only if it is still as read: two round trips, or one when there is
 * nothing to write. A row that has changed is read and decided again.
 */
export class RowChanger {
  private readonly finder: DueRowFinder;
  private readonly held?: HeldRows;
  /** For each state that `held` may remember, how it is stored if its commit has landed. */
  private readonly written = new WeakMap<TaskState, Basis>();
  /** The row of the last quick release, if that has landed. */
  private released?: { key: string; value: string; basis: Basis };

  constructor(
    private readonly backend: Backend,
    monotonic: () => number,
  ) {
    this.finder = new DueRowFinder(backend);
    if (backend.arrivalTime) this.held = new HeldRows(monotonic);
  }

  async change(targets: ChangeTarget[], given: Decide, options: ChangeOptions = {}): Promise<ChangeStatus[]> {
    const decide = this.held?.remembering(given) ?? given;
    if (options.due?.some(({ round }) => round)) return this.changeWithRounds(targets, given, options);
    const { due = [] } = options;
    if (this.held && targets.length === 1 && due.length === 0) {
      const { key } = targets[0]!;
      const commit = options.release ? this.quickRelease(key, given) : this.quickClaim(key, decide);
      if (commit && (await this.backend.commit([commit]))[0]) return ['done'];
    }
    const statuses = new Map<string, ChangeStatus>();
    const keys = targets.map(({ key }) => key);
    const dueKeys = new Set(due.length > 0 ? await this.finder.find(due, keys) : []);
    let open = [...targets, ...Array.from(dueKeys, (key) => ({ key, create: false }))];
    const hasInbox = this.backend.hasInbox && !options.renewal;
    for (let round = 0; round < MAX_ROUNDS && open.length > 0; round++) {
      const looking = hasInbox
        ? readInboxes(
            this.backend,
            open.map(({ key }) => key),
          )
        : undefined;
      const inboxes = looking instanceof Promise ? await looking : looking;
      options.beforeClockRead?.();
      const reading = this.backend.read([...open.flatMap(({ key }) => idsOfRow(key)), LAST_DELETION], true);
      const { now, results } = 'then' in reading ? await reading : reading;
      const commits = new Map<ChangeTarget, Commit>();
      for (const [at, target] of open.entries()) {
        const { key, create } = target;
        const found = rowAt(key, results, at);
        const inbox = inboxes?.byKey.get(key);
        const row = found.row ?? (create || inbox ? newRow(key) : undefined);
        if (inbox) row!.inbox = inbox;
        const write = row && decide(row, now);
        statuses.set(key, row ? 'done' : 'missing');
        if (!write && dueKeys.has(key)) this.finder.noteLostRace();
        if (!write) continue;
        const expected: Commit['expected'] = [{ id: rowId(key), version: found.version }];
        if (!found.row) expected.push({ id: LAST_DELETION, version: results.at(-1)?.version });
        if (write !== 'delete' && write.taken) expected.push(...(inboxes?.expect(write.taken) ?? []));
        commits.set(target, this.toCommit(row, write, { expected, inputs: found.inputs }));
      }
      const landed = commits.size > 0 ? await this.backend.commit([...commits.values()]) : [];
      const lost = [...commits.keys()].filter((_, at) => !landed[at]);
      for (const { key } of lost) statuses.set(key, 'busy');
      // Whoever has changed a due row has most likely claimed it.
      open = lost.filter(({ key }) => !dueKeys.has(key));
      if (open.length < lost.length) this.finder.noteLostRace();
    }
    return [...statuses.values()];
  }

  /** The targets go first, so that each round finds the slots free that their releases leave. */
  private async changeWithRounds(
    targets: ChangeTarget[],
    decide: Decide,
    options: ChangeOptions,
  ): Promise<ChangeStatus[]> {
    const taken = targets.map(({ key }) => key);
    const searches = options.due!.map((due): DueRows => ({
      ...due,
      onFound(keys, ...rest) {
        taken.push(...keys);
        due.onFound(keys, ...rest);
      },
    }));
    const statuses = await this.change(targets, decide, {
      ...options,
      due: searches.filter(({ round }) => !round),
    });
    for (const due of searches.filter(({ round }) => round))
      statuses.push(...(await takeRound(this.backend, this.roundRows(), due, taken, decide)));
    return statuses;
  }

  private roundRows(): RoundRows {
    const bases = new Map<string, Basis>();
    return {
      idsOf: (keys) => keys.flatMap(idsOfRow),
      toRows: (keys, items) =>
        keys.flatMap((key, at) => {
          const { row, version, inputs } = rowAt(key, items, at);
          bases.set(key, { expected: [{ id: rowId(key), version }], inputs });
          return row ?? [];
        }),
      toCommit: (row, write) => this.toCommit(row, write, bases.get(row.key)!),
    };
  }

  private quickRelease(key: string, decide: Decide): Commit | undefined {
    const release = this.held?.decideRelease(key, decide);
    const basis = release && this.written.get(release.row.state);
    if (!basis) return undefined;
    const { row, write, now, until } = release;
    const commit = this.toCommit(row, write, basis);
    this.released = { key, value: commit.writes[0]!.value!, basis: this.written.get(write.state)! };
    return { ...commit, during: { from: now, until } };
  }

  /** A key that is taken over and over is likely to be as its last release left it. */
  private quickClaim(key: string, decide: Decide): Commit | undefined {
    if (this.released?.key !== key || this.backend.hasInbox) return undefined;
    const { value, basis } = this.released;
    this.released = undefined;
    const row = decodeRow(key, value, basis.inputs);
    // The commit lands only once the server's clock has shown this time, so it is as good as one that was read.
    const now = this.backend.arrivalTime!();
    const write = decide(row, now);
    return (
      write && { ...this.toCommit(row, write, basis), during: { from: now, until: now + QUICK_CLAIM_LAG_MS } }
    );
  }

  private toCommit({ key, state }: TaskRow, write: RowWrite | 'delete', { expected, inputs }: Basis): Commit {
    const id = rowId(key);
    if (write === 'delete')
      return newCommit([{ id }, ...inputWrites(key, inputs, {}), { id: LAST_DELETION, value: '' }], expected);
    const next = rowWrites(key, write, inputs);
    const commit = newCommit(next.writes, expected);
    if (this.held)
      this.written.set(write.state, { expected: [{ id, version: commit.version }], inputs: next.inputs });
    if (write.holderOnly) commit.otherwise = renewInPlace(id, state, write.state);
    return commit;
  }
}

export function idsOfRow(key: string): string[] {
  return [rowId(key), ...INPUT_NAMES.map((name) => inputId(name, key))];
}

/** @param items What was read for the `idsOfRow` of some keys, of which this one is at `position`. */
export function rowAt(
  key: string,
  items: (Item | undefined)[],
  position: number,
): { row?: TaskRow; version?: string; inputs: Inputs } {
  const first = position * (1 + INPUT_NAMES.length);
  const item = items[first];
  const inputs = { input: items[first + 1]?.value, workInputs: items[first + 2]?.value };
  return { row: item && decodeRow(key, item.value, inputs), version: item?.version, inputs };
}

/**
 * A holder whose event loop is slow would lose every race against the instances that record its skipped ticks. So a
 * renewal needs only its own leases to be unchanged. The row's wake times then stay, which at worst makes someone look
 * too early. No string in the row can hold a lease's text, because its quotes would be escaped.
 */
function renewInPlace(id: string, before: TaskState, after: TaskState): Patch {
  const renewed = leasesOf(splitInputs(after).rest);
  const leases = leasesOf(splitInputs(before).rest)
    .map((lease, at) => ({ lease, from: JSON.stringify(lease), to: JSON.stringify(renewed[at]) }))
    .filter(({ from, to }) => from !== to);
  return {
    id,
    // The patched row is not the one that the commit describes, so a quick release must not take it for that.
    version: newVersion(),
    pieces: leases.map(({ from, to }) => ({ from, to })),
    until: Math.min(Number.MAX_SAFE_INTEGER, ...leases.map(({ lease }) => lease.leaseUntil)),
  };
}
