import { BadRequestException, Body, Controller, HttpCode, Param, ParseIntPipe, Post } from '@nestjs/common';
import { WebhooksService } from './webhooks.service.js';

const MAX_EVENTS = 1_000;

@Controller('tenants/:id/events')
export class WebhooksController {
  constructor(private readonly webhooks: WebhooksService) {}

  /** Stands for whatever makes many things happen to a tenant at once, such as an import. */
  @Post()
  @HttpCode(202)
  async raise(
    @Param('id', ParseIntPipe) tenantId: number,
    @Body('count', ParseIntPipe) count: number,
  ): Promise<{ enqueued: number }> {
    if (count < 1 || count > MAX_EVENTS)
      throw new BadRequestException(`count must be from 1 to ${MAX_EVENTS}.`);
    const events = Array.from({ length: count }, (_, index) => `Order ${index + 1} was paid`);
    await Promise.all(events.map((event) => this.webhooks.send({ tenantId, event })));
    return { enqueued: count };
  }
}
