import { Injectable } from '@nestjs/common';
import { type Observable, Subject } from 'rxjs';
import type { StoreConnection, StoreSettings, TaskStore } from '../../core/store/task-store.js';
import type { TaskEvent } from '../../core/task.types.js';
import { toRunError } from '../../core/text.js';
import type { EngineHooks } from '../../engine/runtime/runtime.js';
import { checkGuardedPipes, GuardedObservable } from './guarded-observable.js';
import { Metrics, type Watched } from './metrics.js';
import { TaskLog } from './task-log.js';
import { type Api, loadOpenTelemetry, Tracing } from './tracing.js';
import { connectUntraced, findTracingProblem } from './untraced-store.js';

/** Passes what the engine reports to the log, the app's subscribers and OpenTelemetry. */
@Injectable()
export class Reporter {
  readonly log: TaskLog = new TaskLog();
  readonly events: Observable<TaskEvent>;
  private readonly subject = new Subject<TaskEvent>();
  /** Told later, by those who depend on the engine, which depends on this. */
  private readonly watched: Watched = { isTask: () => false, readTasks: async () => [], pools: () => [] };
  private api?: Api;
  private metrics?: Metrics;

  constructor() {
    this.events = new GuardedObservable(this.subject, (thrown) => {
      const { message, stack } = toRunError(thrown);
      this.log.error(`A subscriber to TaskManager.events threw: ${message}`, stack);
    });
    checkGuardedPipes(this.events);
  }

  async createHooks(): Promise<EngineHooks> {
    const api = (this.api = await loadOpenTelemetry());
    const tracing = api && new Tracing(api, this.watched);
    this.metrics = api && new Metrics(api.metrics, this.watched);
    return {
      warn: (message) => this.log.warn(message),
      onRecovery: (message) => this.log.storeRecovered(message),
      around: tracing && ((run, proceed) => tracing.around(run, proceed)),
      onEvent: (event, direct, handler) => {
        tracing?.event(event, direct, handler);
        this.subject.next(event);
        this.log.event(event, direct, handler);
        this.metrics?.event(event, handler);
      },
    };
  }

  /** Call it after `createHooks`, which finds out whether the app has OpenTelemetry. */
  connect(store: TaskStore, settings: StoreSettings): Promise<StoreConnection> {
    return this.api ? connectUntraced(this.api, () => store.connect(settings)) : store.connect(settings);
  }

  watchTasks(tasks: Pick<Watched, 'isTask' | 'readTasks'>): void {
    Object.assign(this.watched, tasks);
  }

  watchPools(pools: Watched['pools']): void {
    this.watched.pools = pools;
  }

  start(): void {
    // Gauges must report even on an instance where nothing ever runs.
    this.metrics?.bind();
    const problem = this.api && findTracingProblem(this.api);
    if (problem) this.log.warn(problem.message);
  }

  close(): void {
    this.metrics?.close();
    this.subject.complete();
  }
}
