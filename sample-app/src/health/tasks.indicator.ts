import { Injectable } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import { TaskManager } from 'nestjs-task-lock';

@Injectable()
export class TasksIndicator {
  constructor(
    private readonly tasks: TaskManager,
    private readonly indicators: HealthIndicatorService,
  ) {}

  async check(): Promise<HealthIndicatorResult> {
    const { ok, problems } = await this.tasks.health();
    const indicator = this.indicators.check('tasks');
    return ok ? indicator.up() : indicator.down({ problems });
  }
}
