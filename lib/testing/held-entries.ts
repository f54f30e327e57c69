// The memory store has no table in the test's database. So it holds the entries of `inTransaction` back itself, and
// watches for the end of the transaction.
import type { QueryRunner } from 'typeorm';

interface Held {
  /** How many transactions, one inside the other, have yet to commit it. */
  depth: number;
  commit(): void;
}

const byRunner = new WeakMap<QueryRunner, { held: Held[] }>();

/** Calls `commit` when the runner's transaction commits, unless that or the present savepoint is rolled back. */
export function commitWith(runner: QueryRunner, commit: () => void): void {
  if (!byRunner.has(runner)) byRunner.set(runner, watch(runner));
  byRunner.get(runner)!.held.push({ depth: depthOf(runner), commit });
}

function watch(runner: QueryRunner): { held: Held[] } {
  const state = { held: [] as Held[] };
  const commitTransaction = runner.commitTransaction.bind(runner);
  const rollbackTransaction = runner.rollbackTransaction.bind(runner);
  runner.commitTransaction = async (): Promise<void> => {
    await commitTransaction();
    for (const each of state.held) each.depth = Math.min(each.depth, depthOf(runner));
    if (!runner.isTransactionActive) for (const each of state.held.splice(0)) each.commit();
  };
  runner.rollbackTransaction = async (): Promise<void> => {
    await rollbackTransaction();
    state.held = state.held.filter(({ depth }) => depth <= depthOf(runner));
  };
  return state;
}

function depthOf(runner: QueryRunner): number {
  return Reflect.get(runner, 'transactionDepth') as number;
}
