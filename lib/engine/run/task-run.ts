import type { EntityManager } from 'typeorm';
import type { Shard } from '../../core/run.types.js';

/** One attempt by one instance. With a type argument, `input` is always there, and has that type as JSON keeps it. */
export type TaskRun<Input = unknown> = RunMembers & InputMember<Input>;

interface RunMembers {
  readonly key: string;
  readonly id: string;
  /** Counts from 1. A rerun of a lost or interrupted run keeps its number. */
  readonly attempt: number;
  /** The tick, which is the same on a retry. A direct call has none. */
  readonly scheduledAt?: Date;
  /** For a task that `follows` another: the id of the run whose success this one is for. */
  readonly causedBy?: string;
  /** Which part of the work to do. `{ index: 0, count: 1 }` for a task with no `shards`, and for a direct call. */
  readonly shard: Readonly<Shard>;
  /** When the last successful run started. */
  readonly lastSuccessAt?: Date;
  /** Grows with every acquisition of the key. */
  readonly fencingToken: number;
  /** Aborts, with a `TaskLockError`, when the run has to stop. */
  readonly signal: AbortSignal;
  /**
   * Aborts as shutdown begins, or with `signal`: the time to stop at the next checkpoint. A job that has read it, and ends
   * after it has aborted, has not succeeded.
   */
  readonly stopping: AbortSignal;
  /** What an earlier attempt at this work, or at this shard, last gave to `checkpoint`. It does not change during the run. */
  readonly lastCheckpoint?: unknown;
  /**
   * Keeps JSON of up to 16 KiB for later attempts, which then also follow a deploy or a crash. With the manager of
   * `transaction`, or inside `fenced` a function that sends SQL, it is part of that commit.
   */
  checkpoint: (value: unknown, transaction?: EntityManager | ((sql: string) => unknown)) => Promise<void>;
  /** A transaction on the app's DataSource that commits only while this run holds the key. */
  transaction<T>(work: (manager: EntityManager) => Promise<T>): Promise<T>;
  /**
   * The same guarantee for a transaction that `work` opens with any library, on the store's database. Its last step must
   * be `await fence((sql) => …)`, which sends `sql` through that transaction. Let the error of `fence` roll it back.
   */
  fenced<T>(work: (fence: (send: (sql: string) => unknown) => Promise<void>) => PromiseLike<T>): Promise<T>;
  /** Says how far the job has got, for all instances to see within two seconds. A `total` stands until the next. Cheap. */
  progress: (done: number, total?: number) => void;
  /** Adds a line of up to 2000 characters to the run's own log, which `TaskManager.getRunLog` reads. Cheap. */
  log: (message: unknown) => void;
  /** Keeps JSON of up to 16 KiB with the run's record. If the run succeeds, it is the `input` of its followers. */
  setResult: (result: unknown) => void;
}

// Only this part is conditional. A `TaskRun` that was would lose its name, which users' declaration files need.
type InputMember<Input> = unknown extends Input
  ? {
      /** JSON: a trigger's input, a stored task's, or the result of the run that this one follows. */
      readonly input?: unknown;
    }
  : { readonly input: AsJson<Input> };

/** What is left of a value after a trip through JSON: a `Date` is text. */
type AsJson<T> = T extends { toJSON(): infer Json }
  ? Json
  : T extends object
    ? { [Field in keyof T]: AsJson<T[Field]> }
    : T;
