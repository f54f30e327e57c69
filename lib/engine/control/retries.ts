import { toPastWork } from '../../core/views/attempts.js';
import { COMMAND_FIELDS, readAuthor, readRunOptions } from '../../core/options/command-options.js';
import { type PastWork, retry } from '../../core/machine/work/trigger-and-retry.js';
import { readHandlerName } from '../../core/options/stored-options.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import type { CommandOptions } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { readInstant } from '../../core/options/instant.js';
import { readFields, readKey } from '../../core/options/values.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';
import type { AttemptReader } from './attempt-reader.js';
import type { CommandGate } from './command-gate.js';
import type { RecordReader } from './record-reader.js';
import { sendCommand } from './send-command.js';
import type { TaskReader } from './task-reader.js';

/** This is half of one batch of writes, so that claims find room beside a bulk retry. */
const TASKS_PER_BATCH = 100;

export interface RetryParts {
  runtime: Runtime;
  gate: CommandGate;
  batcher: Batcher;
  reader: TaskReader;
  records: RecordReader;
  attempts: AttemptReader;
}

/** Runs failed work again. */
export class Retries {
  constructor(private readonly parts: RetryParts) {}

  async retry(key: string, options?: unknown): Promise<boolean> {
    const { runId, author } = readRunOptions(options);
    return this.inTurn(readKey(key), runId, author);
  }

  async retryFailed(options: unknown): Promise<number> {
    const fields = readFields("retryFailed's options", options, ['handler', 'since', ...COMMAND_FIELDS]);
    const filter = {
      handler: readHandlerName(fields.handler),
      state: 'failed',
      limit: TASKS_PER_BATCH,
    } as const;
    const since = fields.since === undefined ? -Infinity : readInstant('since', fields.since);
    const author = readAuthor(fields);
    let count = 0;
    // The pages go by key, so that a task which fails again meanwhile is not retried twice.
    for (let after: string | undefined; ;) {
      const page = await this.parts.reader.page({ ...filter, after });
      const recent = page.filter(({ lastRun }) => (lastRun?.finishedAt?.getTime() ?? Infinity) >= since);
      const answers = await Promise.all(recent.map(({ key }) => this.sendOrPass(key, author)));
      count += answers.filter(Boolean).length;
      if (page.length < TASKS_PER_BATCH) return count;
      after = page.at(-1)!.key;
    }
  }

  /** One task's refusal must not keep the others from their retry. */
  private async sendOrPass(key: string, author: CommandOptions): Promise<boolean> {
    try {
      return await this.inTurn(key, undefined, author);
    } catch (error) {
      if (
        !isTaskLockError(error) ||
        ['STORE_UNAVAILABLE', 'SHUTTING_DOWN', 'QUEUE_FULL'].includes(error.code)
      )
        throw error;
      if (error.code !== 'UNKNOWN_TASK')
        this.parts.runtime.hooks.warn(`retryFailed passed a task over. ${error.message}`);
      return false;
    }
  }

  private inTurn(key: string, runId: string | undefined, author: CommandOptions): Promise<boolean> {
    return this.parts.gate.pass({ key, action: 'retry', send: () => this.send(key, runId, author) });
  }

  private async send(
    key: string,
    runId: string | undefined,
    author: CommandOptions,
    past?: PastWork,
  ): Promise<boolean> {
    const answer = await sendCommand(this.parts, key, { action: 'retry', ...author }, (draft) =>
      retry(draft, runId, past),
    );
    if (typeof answer === 'boolean') return answer;
    const { records, attempts } = this.parts;
    const named = await records.findRun(answer.lookUp);
    const record = named?.shard ? await records.findRun(named.shard.runId) : named;
    // The last run's record may have been pruned, and then there is nothing left to go by.
    if (!record && runId === undefined) return false;
    if (record?.key !== key) throw cannotRetry(key, answer.lookUp, 'is not in its history');
    if (record.status === 'skipped')
      throw cannotRetry(
        key,
        record.id,
        'is a gap, in which nothing ran. Call trigger() with the scheduledAt of a tick',
      );
    if (record.origin === 'call')
      throw cannotRetry(key, record.id, 'was a direct call, which only its caller can repeat');
    const found = toPastWork(await attempts.attemptsAt(record));
    return found !== undefined && this.send(key, runId, author, found);
  }
}

function cannotRetry(key: string, runId: string, why: string): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `Task ${quote(key)} was not retried: the run ${quote(runId)} ${why}.`,
  );
}
