// `run.transaction` share-locks its key's fence row from its last statement to its commit. The row is apart from
// the task's, which renewals write, so that commits and renewals never meet.
import { fenceTokens, shardFenceKey } from '../../../core/row/fences.js';
import { isRepair } from '../../../core/machine/commands/repair.js';
import { integer, type Script } from '../script.js';
import type { Layout } from './layout.js';
import type { Decision } from './write-rows.js';

export interface FenceMoves {
  /** Keys whose holder is committing, and whose rows therefore must not change yet. */
  busy: Set<string>;
  statements: string[];
}

/** The new token of one fence of the task `key`: 0 for none, and `undefined` to delete its row. */
interface Move {
  key: string;
  name: string;
  token: number | undefined;
}

/** Locks the fences that the decisions move. The task rows are locked already, so no fence appears meanwhile. */
export function* moveFences(layout: Layout, decisions: Decision[]): Script<FenceMoves> {
  const { dialect, tables } = layout;
  const moves = decisions.flatMap(movesOf);
  if (moves.length === 0) return { busy: new Set(), statements: [] };

  const names = moves.map(({ name }) => name);
  const fences = yield* lockFences(layout, names);
  const busy = new Set(moves.filter(({ name }) => fences.busy.has(name)).map(({ key }) => key));

  const values = [];
  const deleted = [];
  for (const { key, name, token } of moves) {
    if (busy.has(key) || !(token || fences.existing.has(name))) continue;
    if (token === undefined) deleted.push(dialect.literal(name));
    else values.push(`(${dialect.literal(name)}, ${integer(token)})`);
  }
  const statements = [];
  if (values.length > 0) {
    const upsert = dialect.onDuplicate('name', ['token']);
    statements.push(`INSERT INTO ${tables.fence.sql} (name, token) VALUES ${values.join(', ')} ${upsert}`);
  }
  if (deleted.length > 0) statements.push(...dialect.deleteByKey(tables.fence, 'name', deleted));
  return { busy, statements };
}

/** Locks those that are free. `busy` has the names of those that someone else has locked. */
export function* lockFences(
  layout: Layout,
  names: string[],
): Script<Record<'existing' | 'busy', Set<string>>> {
  const replies = yield [
    `SELECT name FROM ${layout.tables.fence.sql} WHERE name IN (${layout.list(names)})`,
    layout.lockFences(names),
  ];
  const [existing, locked] = replies.map(({ rows }) => new Set(rows.map(({ name }) => String(name))));
  return { existing: existing!, busy: new Set([...existing!].filter((name) => !locked!.has(name))) };
}

function movesOf({ row, write }: Decision): Move[] {
  const { key, state } = row;
  const shards = state.declaration?.shards ?? 0;
  // `remove` first only empties the row, which then no longer knows how many shards it had.
  if (write === 'delete' || (shards > 0 && !write.state.declaration && !write.state.holder)) {
    const names = Array.from({ length: shards }, (_, index) => shardFenceKey(key, index));
    return [key, ...names].map((name) => ({ key, name, token: undefined }));
  }
  const after = fenceTokens(key, write.state);
  // A row with no sequence may replace one that was deleted by hand while its holder's fence stood.
  if (state.sequence === undefined || isRepair(row, write.state))
    return [{ key, name: key, token: after.get(key) ?? 0 }];
  const before = fenceTokens(key, state);
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((name) => before.get(name) !== after.get(name))
    .map((name) => ({ key, name, token: after.get(name) ?? 0 }));
}
