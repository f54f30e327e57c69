import { Injectable } from '@nestjs/common';
import { RetryAfterError, TaskHandler, TaskManager, type TaskRun } from 'nestjs-task-lock';
import { postToReceiver } from '../post-to-receiver.js';

interface Webhook {
  tenantId: number;
  event: string;
}

@Injectable()
export class WebhooksService {
  constructor(private readonly tasks: TaskManager) {}

  /** Groups take turns, so a tenant with a backlog does not keep the others waiting. */
  async send(webhook: Webhook): Promise<void> {
    await this.tasks.enqueue('webhook', webhook, { group: `tenant:${webhook.tenantId}` });
  }

  // These limits hold for all instances together.
  @TaskHandler('webhook', {
    concurrency: 4,
    rate: { max: 20, perMs: 1_000 },
    perGroup: { concurrency: 2 },
    retries: 5,
    timeoutMs: 10_000,
  })
  async deliver(run: TaskRun<Webhook>): Promise<void> {
    // The key is the same for each attempt, so the receiver can tell a repeat by it.
    const response = await postToReceiver('/webhooks', { id: run.key, ...run.input }, run.signal);
    // The header may also be a date, or absent. The usual delay of a retry then applies.
    const seconds = Number(response.headers.get('retry-after'));
    if (response.status === 429 && seconds > 0) throw new RetryAfterError(seconds * 1_000);
    if (!response.ok) throw new Error(`The receiver answered ${response.status}.`);
  }
}
