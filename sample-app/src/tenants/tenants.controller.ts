import { BadRequestException, Body, Controller, Delete, Get, Param, ParseIntPipe, Put } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { type ScheduleResult, type StoredTaskOptions, TaskLockError, TaskManager } from 'nestjs-task-lock';
import { Repository } from 'typeorm';
import { TenantMessage } from './tenant-message.entity.js';

/** Whichever instance takes the request, the task is then known to all. A real app would put a guard here. */
@Controller('tenants/:id')
export class TenantsController {
  constructor(
    private readonly tasks: TaskManager,
    @InjectRepository(TenantMessage) private readonly messages: Repository<TenantMessage>,
  ) {}

  /** A daily report at the tenant's own hour. */
  @Put('report')
  setReport(
    @Param('id', ParseIntPipe) tenantId: number,
    @Body('hour', ParseIntPipe) hour: number,
    @Body('timeZone') timeZone?: string,
  ): Promise<{ result: ScheduleResult }> {
    return this.schedule(`report:${tenantId}`, {
      handler: 'tenant-report',
      cron: `0 ${hour} * * *`,
      timeZone,
      // Spreads the tenants who chose the same hour.
      jitterMs: 15 * 60_000,
      input: { tenantId },
    });
  }

  @Delete('report')
  async stopReport(@Param('id', ParseIntPipe) tenantId: number): Promise<{ stopped: boolean }> {
    return { stopped: await this.tasks.unschedule(`report:${tenantId}`) };
  }

  /** One reminder for each tenant: another `at` moves it. */
  @Put('reminder')
  setReminder(
    @Param('id', ParseIntPipe) tenantId: number,
    @Body('at') at: string,
  ): Promise<{ result: ScheduleResult }> {
    return this.schedule(`reminder:${tenantId}`, { handler: 'reminder', at, input: { tenantId } });
  }

  @Get('messages')
  list(@Param('id', ParseIntPipe) tenantId: number): Promise<TenantMessage[]> {
    return this.messages.find({ where: { tenantId }, order: { id: 'DESC' }, take: 20 });
  }

  /** `schedule` checks the hour, the zone and the date, and its message says what is wrong. */
  private async schedule(key: string, options: StoredTaskOptions): Promise<{ result: ScheduleResult }> {
    try {
      return { result: await this.tasks.schedule(key, options) };
    } catch (error) {
      const isBadInput = error instanceof TaskLockError && error.code.startsWith('INVALID_');
      throw isBadInput ? new BadRequestException(error.message) : error;
    }
  }
}
