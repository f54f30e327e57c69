import type {
  MeterProvider,
  MetricsAPI,
  ObservableCallback,
  ObservableGauge,
  ObservableResult,
} from '@opentelemetry/api';
import type { TaskEvent, TaskInfo } from '../../core/task.types.js';
import { errorTypeOf, isHandOver } from './error-type.js';
import { createInstruments, type Instruments } from './instruments.js';

export const SCOPE = 'nestjs-task-lock';

/** Stands for every key that is not a task of this instance, since one-off keys are without number. */
const OTHER_KEY = '_other';

export interface PoolLoad {
  name: string;
  active: number;
  queued: number;
}

/** What the app has, for labels and gauges. */
export interface Watched {
  isTask(key: string): boolean;
  /** This instance's tasks, as the store has them. */
  readTasks(): Promise<TaskInfo[]>;
  pools(): Iterable<PoolLoad>;
}

export class Metrics {
  private bound?: { provider: MeterProvider; instruments: Instruments; unbind(): void };
  private closed = false;

  constructor(
    private readonly api: MetricsAPI,
    private readonly watched: Watched,
  ) {}

  /** A meter from before the SDK started stays mute for ever, so this follows the global provider. */
  bind(): Instruments {
    const provider = this.api.getMeterProvider();
    if (this.bound?.provider === provider) return this.bound.instruments;
    this.bound?.unbind();
    const instruments = createInstruments(provider.getMeter(SCOPE));
    const gauges: [ObservableGauge, ObservableCallback][] = [
      [instruments.lastSuccess, (result) => this.observeLastSuccess(result)],
      [instruments.poolActive, (result) => this.observePools(result, 'active')],
      [instruments.poolQueued, (result) => this.observePools(result, 'queued')],
    ];
    for (const [gauge, callback] of gauges) gauge.addCallback(callback);
    const unbind = (): void => gauges.forEach(([gauge, callback]) => gauge.removeCallback(callback));
    this.bound = { provider, instruments, unbind };
    return instruments;
  }

  /** Stored tasks are without number too, and go by their `handler`. */
  event(event: TaskEvent, handler?: string): void {
    if (this.closed) return;
    const instruments = this.bind();
    if (event.type === 'store-error') return instruments.storeErrors.add(1);
    // A sharded run counts once, as its whole.
    if ('record' in event && event.record.shard) return;
    const task = { 'task.key': handler ?? (this.watched.isTask(event.key) ? event.key : OTHER_KEY) };
    if (event.type === 'started') {
      const { attempt, scheduledAt, startedAt } = event.record;
      if (scheduledAt && attempt === 1)
        instruments.startDelay.record(secondsBetween(scheduledAt, startedAt), task);
    } else if (event.type === 'finished') {
      const { status, error, startedAt, finishedAt = startedAt } = event.record;
      const labels = { ...task, 'task.status': status };
      instruments.runs.add(1, labels);
      instruments.duration.record(secondsBetween(startedAt, finishedAt), {
        ...labels,
        ...(!isHandOver(event.record) && errorTypeOf(status, error)),
      });
    } else if (event.type === 'skipped') {
      instruments.skippedTicks.add(event.ticks, { ...task, 'task.skip_reason': event.record.reason });
    }
  }

  close(): void {
    this.closed = true;
    this.bound?.unbind();
  }

  /** From the store, so that it is right on every instance and after a restart. 0 stands for never. */
  private async observeLastSuccess(result: ObservableResult): Promise<void> {
    const tasks = await this.watched.readTasks().catch(() => []);
    for (const { key, lastSuccessAt } of tasks) {
      result.observe((lastSuccessAt?.getTime() ?? 0) / 1000, { 'task.key': key });
    }
  }

  private observePools(result: ObservableResult, field: 'active' | 'queued'): void {
    for (const pool of this.watched.pools()) result.observe(pool[field], { 'pool.name': pool.name });
  }
}

function secondsBetween(from: Date, to: Date): number {
  return Math.max(0, to.getTime() - from.getTime()) / 1000;
}
