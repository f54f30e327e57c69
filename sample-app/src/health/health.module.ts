import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { HealthController } from './health.controller.js';
import { TasksIndicator } from './tasks.indicator.js';

@Module({ imports: [TerminusModule], controllers: [HealthController], providers: [TasksIndicator] })
export class HealthModule {}
