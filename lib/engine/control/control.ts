import { upstreamOf } from '../../core/views/chain-problems.js';
import { readBoundedSchedule } from '../../core/options/bounds.js';
import {
  readAuthor,
  readCommandOptions,
  readRunOptions,
  readVersionedOptions,
} from '../../core/options/command-options.js';
import { takeSuccesses } from '../../core/machine/chains/following.js';
import type { Change } from '../../core/machine/commands/changes.js';
import { once } from '../../core/machine/commands/once.js';
import type { ExpectedVersion } from '../../core/machine/commands/version.js';
import { repair } from '../../core/machine/commands/repair.js';
import { type Draft, recordId } from '../../core/machine/draft.js';
import { isAheadOfClock, type RecentHistory, rewind } from '../../core/machine/ticks/clock-jump.js';
import {
  isAskedFor,
  type PastWork,
  trigger,
  type TriggerCommand,
} from '../../core/machine/work/trigger-and-retry.js';
import * as commands from '../../core/machine/commands/commands.js';
import { resolveSchedule, upcomingTicks } from '../../core/schedule/schedule.js';
import { MAX_PAGE_SIZE, readFilter } from '../../core/options/task-filter.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { toDate } from '../../core/views/task-views.js';
import type { RunRecord } from '../../core/run.types.js';
import type {
  CommandOptions,
  Schedule,
  ScheduleBounds,
  TaskHealth,
  TaskInfo,
} from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { hostTimeZone } from '../../core/schedule/time-zone.js';
import { readTrigger, type TriggerRequest } from '../../core/options/trigger-request.js';
import { readInteger, readKey } from '../../core/options/values.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Housekeeper } from '../scheduling/housekeeper.js';
import type { Batcher } from '../store/batcher.js';
import { readFeed, readNewest } from '../store/feeds.js';
import { AttemptReader } from './attempt-reader.js';
import { ClusterReader } from './cluster-reader.js';
import type { CommandGate } from './command-gate.js';
import { checkHealth, type HealthParts } from './health.js';
import { discardRefusedCalls } from './inbox-problems.js';
import { type PageRequest, RecordReader } from './record-reader.js';
import { Retries } from './retries.js';
import { sendCommand } from './send-command.js';
import type { Reading, TaskReader } from './task-reader.js';

const MAX_PREVIEW = 100;

/** Reads and steers tasks through the store, so it works on an instance that does not have their code. */
export class Control {
  readonly records: RecordReader;
  readonly cluster: ClusterReader;
  readonly attempts: AttemptReader;
  readonly retries: Retries;
  private readonly runtime: Runtime;
  private readonly reader: TaskReader;

  constructor(
    private readonly parts: HealthParts & { gate: CommandGate; batcher: Batcher; housekeeper: Housekeeper },
  ) {
    this.runtime = parts.runtime;
    this.reader = parts.reader;
    this.attempts = new AttemptReader(parts.reader);
    this.records = new RecordReader(parts.reader, this.attempts);
    this.retries = new Retries({ ...parts, records: this.records, attempts: this.attempts });
    this.cluster = new ClusterReader(parts.reader, parts.heartbeat, parts.owners);
  }

  async list(filter?: unknown): Promise<TaskInfo[]> {
    if (filter !== undefined) return this.reader.page(readFilter(filter));
    return (await this.reader.page({})).sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  async get(key: string): Promise<TaskInfo | undefined> {
    return this.reader.getWithDetails(readKey(key));
  }

  getMany(keys: string[]): Promise<TaskInfo[]> {
    return this.reader.get(keys);
  }

  history(key: string, page?: PageRequest): Promise<RunRecord[]> {
    return this.records.history(key, page);
  }

  getRun(id: string): Promise<RunRecord | undefined> {
    return this.records.getRun(id);
  }

  async trigger(key: string, request: TriggerRequest = {}): Promise<{ id: string }> {
    const { clock, random } = this.runtime;
    const pending = {
      ...readTrigger(request),
      runId: recordId(Math.floor(clock.now()) * 1000, random.newId()),
    };
    const { runId, scheduledAt, shards } = pending;
    const details = { runId, scheduledAt: toDate(scheduledAt), shards };
    const change: Change = { action: 'trigger', details, ...readAuthor(request) };
    const send = async (): Promise<unknown> => {
      const past = await this.findWorkToJoin(key, pending);
      return sendCommand(this.parts, key, change, (draft) => trigger(draft, pending, past));
    };
    await this.inTurn(key, change, send, pending.input);
    return { id: runId };
  }

  async setPaused(key: string, paused: boolean, options?: CommandOptions): Promise<void> {
    const change: Change = { action: paused ? 'pause' : 'resume', ...readCommandOptions(options) };
    await this.inTurn(key, change, () => this.sendPaused(key, paused, change));
  }

  async cancel(key: string, options?: CommandOptions & { runId?: string }): Promise<boolean> {
    const { runId, author } = readRunOptions(options);
    return this.command(key, { action: 'cancel', details: { runId }, ...author }, (draft) =>
      runId === undefined ? commands.cancel(draft) : commands.cancelRun(draft, runId),
    );
  }

  async reschedule(key: string, schedule: Schedule, options?: unknown): Promise<void> {
    const resolved = resolveSchedule(schedule, hostTimeZone());
    const { author, ifVersion } = readVersionedOptions(options);
    const keepsZone = schedule.timeZone === undefined;
    await this.command(
      key,
      { action: 'reschedule', ...author },
      (draft) => commands.setOverride(draft, resolved, keepsZone),
      ifVersion,
    );
  }

  async resetSchedule(key: string, options?: unknown): Promise<void> {
    const { author, ifVersion } = readVersionedOptions(options);
    await this.command(
      key,
      { action: 'resetSchedule', ...author },
      (draft) => commands.setOverride(draft, undefined),
      ifVersion,
    );
  }

  previewSchedule(schedule: Schedule & ScheduleBounds, count = 5): Date[] {
    const resolved = readBoundedSchedule(schedule, hostTimeZone());
    const ticks = upcomingTicks(
      resolved,
      this.runtime.clock.now(),
      readInteger('count', count, 1, MAX_PREVIEW),
    );
    return ticks.map((tick) => new Date(tick));
  }

  async remove(key: string, options?: CommandOptions): Promise<void> {
    const change: Change = { action: 'remove', ...readCommandOptions(options) };
    await this.inTurn(key, change, () => this.sendRemove(key, change));
  }

  async repair(key: string, options?: CommandOptions): Promise<boolean> {
    const change: Change = { action: 'repair', ...readCommandOptions(options) };
    const reply = await this.inTurn(key, change, async () => {
      const step = repair(this.runtime.settings.leaseMs, await this.recentHistory(key), change);
      return this.parts.batcher.submit({ key, step });
    });
    const hadRefusedCalls = await discardRefusedCalls(this.reader.store, key);
    if (typeof reply === 'string' && !hadRefusedCalls) throw commands.unknownTask(key);
    return hadRefusedCalls || (typeof reply === 'object' && reply.answer);
  }

  /** Never rejects. */
  health(): Promise<TaskHealth> {
    return checkHealth(this.parts);
  }

  private inTurn<Answer>(
    key: string,
    { action }: Change,
    send: () => Promise<Answer>,
    input?: string,
  ): Promise<Answer> {
    return this.parts.gate.pass({ key: readKey(key), action, input, send });
  }

  /** For a command that needs no read before its write. */
  private command<Answer>(
    key: string,
    change: Change,
    apply: (draft: Draft) => Answer | TaskLockError,
    ifVersion?: ExpectedVersion,
  ): Promise<Answer> {
    return this.inTurn(key, change, () => sendCommand(this.parts, key, change, apply, ifVersion));
  }

  private async sendPaused(key: string, paused: boolean, change: Change): Promise<void> {
    const found = await this.reader.read(key);
    // A follower first takes its upstream's successes so far. Otherwise one from before a pause would be skipped, or
    // one from during the pause would run after the resume.
    const follows = upstreamOf(found?.draft.row);
    const feed = follows === undefined ? undefined : await readFeed(this.reader.store, follows);
    const page = feed && (await readNewest(this.reader.store, follows!, feed, found!.draft.state.following));
    // If the store's clock was once ahead, the next tick may lie far in the future. A resume moves it back, and needs
    // the history to know which ticks have already run.
    const history = !paused && found && isAheadOfClock(found.draft) && (await this.recentHistory(key));
    await sendCommand(this.parts, key, change, (draft) => {
      if (page) takeSuccesses(draft, follows!, feed, page);
      if (history) rewind(draft, history);
      return commands.setPaused(draft, paused);
    });
  }

  private async sendRemove(key: string, change: Change): Promise<void> {
    const { draft } = await this.requireKnown(key);
    const live = new Set((await this.reader.store.liveInstances()).rows.map(({ id }) => id));
    live.delete(this.runtime.actor.bootId);
    const others = draft.state.hosts?.filter(({ bootId }) => live.has(bootId)).length ?? 0;
    const step = once(this.runtime.random.newId(), {
      apply: (current) => commands.remove(current, others > 0),
      describe: (answer, before) => (answer === true && commands.hasHistory(before) ? change : undefined),
    });
    const reply = await this.parts.batcher.submit({ key, step });
    if (typeof reply === 'object' && reply.answer instanceof TaskLockError) throw reply.answer;
    // The removal's audit entry had to be committed with a write, which kept the row. This second write deletes it.
    await this.parts.batcher.submit({ key, step: () => undefined });
    if (others > 0) {
      this.runtime.hooks.warn(
        `Task ${quote(key)} was removed, but ${others === 1 ? 'another live instance has' : `${others} other live instances have`} ` +
          'it and will declare it again. Take it out of the code, or unregister() it on ' +
          'every instance, and then remove it. To stop it for now, pause it.',
      );
    }
    await this.parts.housekeeper.deleteRuns(key);
  }

  /**
   * Finds the failed work that a trigger continues. The row keeps only the latest, and the trigger may be for an
   * earlier tick, so this searches the history.
   */
  private async findWorkToJoin(
    key: string,
    { shards, input, scheduledAt }: TriggerCommand,
  ): Promise<PastWork | undefined> {
    if (!shards && (input !== undefined || scheduledAt === undefined)) return undefined;
    const count = shards && (await this.reader.read(key))?.draft.state.declaration?.shards;
    const chosen = shards && { indexes: shards, count: count ?? 0 };
    return this.attempts.findUnfinished(key, scheduledAt, ({ next }) =>
      isAskedFor(next, { chosen, input, scheduledAt }),
    );
  }

  private async recentHistory(key: string): Promise<RecentHistory> {
    const records = await this.reader.records({ kind: 'run', key, limit: MAX_PAGE_SIZE });
    const limit = Math.min(this.runtime.settings.maxRecordsPerTask ?? 0, MAX_PAGE_SIZE);
    return { records, isWhole: records.length > 0 && records.length < limit };
  }

  private async requireKnown(key: string): Promise<Reading> {
    const found = await this.reader.read(key, commands.hasHistory);
    if (!found) throw commands.unknownTask(key);
    return found;
  }
}
