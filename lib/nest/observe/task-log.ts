import { performance } from 'node:perf_hooks';
import { Logger } from '@nestjs/common';
import { OneTaskError } from '../../core/task-lock.error.js';
import type { RunError, RunRecord, SkipReason } from '../../core/run.types.js';
import type { TaskEvent } from '../../core/task.types.js';
import { describeError, quote } from '../../core/text.js';
import { hostZoneWarning } from '../../core/schedule/time-zone.js';

const SKIP_CAUSES: Partial<Record<SkipReason, string>> = {
  overlap: 'its key was still held. Make the job faster or the schedule slower, or set catchUp',
  missed: 'no instance could start it in time. Set catchUp to run such ticks late',
};

const ONE_TASK_ERRORS_EVERY_MS = 60_000;

const HANDLER_QUIET_MINUTES = 10;

const RETURNS_AT_ONCE_MS = 100;

/** Writes to Nest's logger, and only what needs someone's attention. */
export class TaskLog {
  private readonly logger = new Logger('TaskLock');
  private isStoreDown = false;
  private oneTaskErrorAt = -Infinity;
  private warnedOfHostZone = false;
  private readonly returnedAtOnce = new Set<string>();
  private readonly handlerWarnedAt = new Map<string, number>();

  info(message: string): void {
    this.logger.log(oneLine(message));
  }

  warn(message: string): void {
    this.logger.warn(oneLine(message));
  }

  /** What is doubtful about a task's schedule. The host's zone concerns many tasks, and is logged for the first. */
  warnOfSchedule(label: string, warnings: string[] = []): void {
    for (const warning of warnings) {
      const isOfHostZone = warning === hostZoneWarning();
      if (!isOfHostZone || !this.warnedOfHostZone) this.warn(`${label}: ${warning}`);
      this.warnedOfHostZone ||= isOfHostZone;
    }
  }

  error(message: string, stack?: string): void {
    // Nest takes a lone second argument for the context, unless it looks like a stack.
    if (stack === undefined) this.logger.error(oneLine(message));
    else this.logger.error(oneLine(message), indent(stack));
  }

  /** A warning, so that a log which shows an outage's start also shows its end. */
  storeRecovered(message: string): void {
    this.isStoreDown = false;
    this.warn(message);
  }

  /** @param direct The run has a caller, who gets its error. */
  event(event: TaskEvent, direct: boolean, handler?: string): void {
    switch (event.type) {
      case 'finished':
        return this.finished(event.record, event.willRetry, direct);
      case 'skipped':
        return this.skipped(event.record, event.ticks, handler);
      case 'overdue':
        return this.warnOfDelay(
          `Task ${quote(event.key)} is overdue: it should have started over a minute ago. TaskManager.health() ` +
            'gives the cause.',
          handler,
        );
      case 'store-error':
        return event.error instanceof OneTaskError
          ? this.oneTaskError(event.error.message)
          : this.storeError(event.error.message);
      case 'started':
    }
  }

  private finished(record: RunRecord, willRetry: boolean, direct: boolean): void {
    const { key, id, status, attempt, instanceId, error, shard } = record;
    if (record.origin === 'keep-running' && (status === 'succeeded' || status === 'cancelled'))
      return this.keptRunEnded(record);
    if (status === 'succeeded' || (status === 'failed' && direct)) return;
    const message =
      `${shard ? `Shard ${shard.index} of task` : 'Task'} ${quote(key)} ended as ${status} (run ${id}, attempt ${attempt}, on ${quote(instanceId)})` +
      (willRetry ? ', and will be retried' : '') +
      (error ? `: ${describeError(error)}` : '.');
    if (status === 'cancelled' || status === 'interrupted') this.warn(message);
    else this.error(message, status === 'failed' && error ? stacksOf(error) : undefined);
  }

  /** A hand-over needs no attention. A job that returns at once has probably left its work running outside the lock. */
  private keptRunEnded({ key, status, startedAt, finishedAt = startedAt }: RunRecord): void {
    const ms = finishedAt.getTime() - startedAt.getTime();
    if (status !== 'succeeded' || ms >= RETURNS_AT_ONCE_MS || this.returnedAtOnce.has(key)) return;
    this.returnedAtOnce.add(key);
    this.warn(
      `Task ${quote(key)} has keepRunning, but its job returned after ${ms} ms and will be started again and again. ` +
        'Have it return only when its work has ended, or run.signal has aborted.',
    );
  }

  /** Once for each gap, however long it grows. */
  private skipped({ key, reason, count, scheduledAt }: RunRecord, ticks: number, handler?: string): void {
    const cause = reason && SKIP_CAUSES[reason];
    if (!cause || count !== ticks) return;
    const which = ticks === 1 ? 'its tick at' : `${ticks} ticks from`;
    this.warnOfDelay(
      `Task ${quote(key)} skipped ${which} ${scheduledAt?.toISOString()}, because ${cause}.`,
      handler,
    );
  }

  /** A handler's tasks fall behind together, and one warning stands for all. */
  private warnOfDelay(message: string, handler: string | undefined): void {
    if (handler === undefined) return this.warn(message);
    const now = performance.now();
    if (now < (this.handlerWarnedAt.get(handler) ?? -Infinity) + HANDLER_QUIET_MINUTES * 60_000) return;
    this.handlerWarnedAt.set(handler, now);
    this.warn(
      `${message} Further delays of the handler ${quote(handler)} are not logged for ${HANDLER_QUIET_MINUTES} minutes.`,
    );
  }

  /** Once for each outage. `health()` and the events have the rest. */
  private storeError(message: string): void {
    if (!this.isStoreDown) this.error(message);
    this.isStoreDown = true;
  }

  /** Not for each task, since one open transaction can lock thousands of rows. */
  private oneTaskError(message: string): void {
    if (performance.now() < this.oneTaskErrorAt + ONE_TASK_ERRORS_EVERY_MS) return;
    this.oneTaskErrorAt = performance.now();
    this.error(message);
  }
}

/** Its own, and those of its causes that it does not already show. */
function stacksOf({ stack, cause }: RunError): string | undefined {
  const below = cause && stacksOf(cause);
  if (!stack || !below) return stack ?? below;
  return stack.includes('\nCaused by: ') ? stack : `${stack}\nCaused by: ${below}`;
}

/** Keys and errors are users' text, which must not start a line of its own or steer a terminal. */
function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function indent(stack: string): string {
  return stack
    .split('\n')
    .map((line) => `    ${oneLine(line.trim())}`)
    .join('\n');
}
