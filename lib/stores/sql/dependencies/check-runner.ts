// `run.transaction` guards its work by replacing methods of a TypeORM query runner. TypeORM does not promise that its
// managers, builders and repositories call those, and a statement that went past them could commit with no fence. So
// each is tried at boot, on a DataSource of our own and a runner that reaches no database.
import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import { dependencyChanged } from '../../../core/dependency-change.js';
import { PROBE_ENTITY as PROBE } from '../database/data-sources.js';
import { findEnding } from '../transactions/find-ending.js';
import { pinRepositories } from '../transactions/pin-repositories.js';

type Call = (manager: EntityManager) => Promise<unknown>;
type Step = 'startTransaction' | 'commitTransaction' | 'rollbackTransaction';

const CONSEQUENCE = 'so the work of run.transaction could commit with no fence';
const GOES_ON = { isEnding: false, staysActive: true };
const ENDS = { isEnding: true, staysActive: false };

const CALLS: Record<string, Call> = {
  'manager.query': (manager) => manager.query('SELECT 1'),
  'a select builder': (manager) => manager.createQueryBuilder(PROBE, 'p').getRawMany(),
  'an insert builder': (manager) =>
    manager.createQueryBuilder().insert().into(PROBE).values({ id: 1 }).execute(),
  'an update builder': (manager) =>
    manager.createQueryBuilder().update(PROBE).set({ id: 1 }).where('1 = 0').execute(),
  'a delete builder': (manager) => manager.createQueryBuilder().delete().from(PROBE).where('1 = 0').execute(),
  'a stream': (manager) => manager.createQueryBuilder(PROBE, 'p').stream(),
  'repository.save': (manager) => manager.getRepository(PROBE).save({ id: 1 }),
  withRepository: (manager) => manager.withRepository(manager.getRepository(PROBE)).delete({ id: 1 }),
};

/** Stands where the work's gate does, and notes what comes by. */
class Recorder {
  private sent: unknown[] = [];
  private hasGonePast = false;

  constructor(
    private readonly own: DataSource,
    runner: QueryRunner,
  ) {
    const note = async (sql: unknown, _?: unknown, isStructured?: unknown): Promise<unknown> => {
      this.sent.push(sql);
      return isStructured === true ? { raw: [], records: [], affected: 0 } : [];
    };
    const wayPast = (): never => {
      this.hasGonePast = true;
      throw new Error('This check may not reach the database.');
    };
    Object.assign(runner, { query: note, stream: note, connect: wayPast });
    Object.assign(own, { createQueryRunner: wayPast });
  }

  /** Gives none for a call that failed before it came to send anything. */
  async statementsOf(name: string, call: () => Promise<unknown>): Promise<string[]> {
    this.sent = [];
    let hasFailed = false;
    try {
      await call();
    } catch {
      // TypeORM may make nothing of our empty answers. Or the app has patched it, as to refuse calls with no tenant.
      hasFailed = true;
    }
    const { sent } = this;
    if (!this.hasGonePast && (sent.length > 0 || hasFailed) && sent.every((sql) => typeof sql === 'string'))
      return sent;
    throw dependencyChanged(
      'typeorm',
      `it sends the SQL of ${name} past the query runner's methods, ${CONSEQUENCE}`,
    );
  }

  stop(): void {
    Reflect.deleteProperty(this.own, 'createQueryRunner');
  }
}

/**
 * @param own Has the probe's entity, and is not yet in use.
 * @param runner One of `own`. It is of no use afterwards.
 */
export async function checkRunner(own: DataSource, runner: QueryRunner): Promise<void> {
  const recorder = new Recorder(own, runner);
  const manager = pinRepositories(runner.manager);
  const step = async (name: Step, expected: { isEnding: boolean; staysActive: boolean }): Promise<void> => {
    const sent = await recorder.statementsOf(name, () => runner[name]());
    const isEnding = sent.some((sql) => findEnding(sql));
    if (
      sent.length > 0 &&
      isEnding === expected.isEnding &&
      runner.isTransactionActive === expected.staysActive
    )
      return;
    throw dependencyChanged(
      'typeorm',
      `its ${name} begins or ends a transaction in a way that we do not recognise, ${CONSEQUENCE}`,
    );
  };
  try {
    for (const end of ['commitTransaction', 'rollbackTransaction'] as const) {
      await step('startTransaction', GOES_ON);
      // A nested one must be a savepoint.
      await step('startTransaction', GOES_ON);
      await step(end, GOES_ON);
      await step(end, ENDS);
    }
    await step('startTransaction', GOES_ON);
    for (const [name, call] of Object.entries(CALLS)) await recorder.statementsOf(name, () => call(manager));
  } finally {
    recorder.stop();
  }
}

/** We read an entity's metadata to refuse one for which `synchronize` would drop the columns that tasks are kept in. */
export function checkEntityMetadata({ entityMetadatas }: DataSource): void {
  const [probe] = (entityMetadatas as DataSource['entityMetadatas'] | undefined) ?? [];
  if (probe?.tableName?.endsWith(PROBE) && probe.synchronize) return;
  throw dependencyChanged(
    'typeorm',
    "it no longer tells an entity's table and whether that is synchronised, so we could not stop `synchronize` from " +
      'dropping the columns that tasks are kept in',
  );
}
