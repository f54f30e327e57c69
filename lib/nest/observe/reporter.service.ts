import { Inject, Injectable } from '@nestjs/common';
import { type Observable, Subject } from 'rxjs';
import type { Clock } from '../../core/clock.js';
import type { TaskEvent } from '../../core/task.types.js';
import { toRunError } from '../../core/text.js';
import type { Control } from '../../engine/control.js';
import type { EngineHooks } from '../../engine/runtime.js';
import { TASK_LOCK_CLOCK } from '../tokens.js';
import { GuardedObservable } from './guarded-observable.js';
import { TaskLog } from './task-log.js';

/** Passes what the engine reports to the log, the app's subscribers and OpenTelemetry. */
@Injectable()
export class Reporter {
  readonly log: TaskLog;
  readonly events: Observable<TaskEvent>;
  private readonly subject = new Subject<TaskEvent>();

  constructor(@Inject(TASK_LOCK_CLOCK) clock: Clock) {
    this.log = new TaskLog(clock);
    this.events = new GuardedObservable(this.subject, (thrown) => {
      const { message, stack } = toRunError(thrown);
      this.log.error(`A subscriber to TaskManager.events threw: ${message}`, stack);
    });
  }

  async createHooks(): Promise<EngineHooks> {
    return {
      warn: (message) => this.log.warn(message),
      onEvent: (event, direct) => {
        this.log.event(event, direct);
        this.subject.next(event);
      },
    };
  }

  watchTasks(_control: Control, _keys: () => string[]): void {}

  close(): void {
    this.subject.complete();
  }
}
