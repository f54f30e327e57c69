import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { tellOf } from './narration.js';

const ANSWER_MS = 100;
/** One new webhook in so many gets a 429. */
const REFUSE_EVERY = 15;
/** Longer than a 429 asks to wait, so that a burst is summed up after its retries. */
const QUIET_MS = 2_500;

class Burst {
  readonly seen = new Set<string>();
  /** The tenant of each delivery, in order. */
  readonly delivered: number[] = [];
  refused = 0;
  mostAtOnce = 0;
  mostForOneTenant = 0;
}

/** A mock of the tenants' servers and of a chat for alerts. It is one process, so it sees what all instances send. */
export class Receiver {
  /** The tenant of each request that has not been answered. */
  private readonly open: number[] = [];
  private burst = new Burst();
  private quiet?: NodeJS.Timeout;

  /** Resolves to its address, on loopback. It ends with the launcher. */
  async listen(): Promise<string> {
    const server = createServer((request, response) => {
      this.answer(request, response).catch(() => response.writeHead(400).end());
    });
    await once(server.listen(0, '127.0.0.1').unref(), 'listening');
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { id, tenantId, text } = (await json(request)) as { id: string; tenantId: number; text: string };
    if (request.url === '/alerts') tellOf('alert', JSON.stringify(text));
    else if (!(await this.accept(id, tenantId)))
      return void response.writeHead(429, { 'retry-after': '1' }).end();
    response.writeHead(204).end();
  }

  private async accept(id: string, tenantId: number): Promise<boolean> {
    const { burst, open } = this;
    clearTimeout(this.quiet);
    this.quiet = setTimeout(() => this.sumUp(), QUIET_MS).unref();
    const isRefused = !burst.seen.has(id) && burst.seen.add(id).size % REFUSE_EVERY === 0;
    open.push(tenantId);
    burst.mostAtOnce = Math.max(burst.mostAtOnce, open.length);
    burst.mostForOneTenant = Math.max(
      burst.mostForOneTenant,
      open.filter((each) => each === tenantId).length,
    );
    await sleep(ANSWER_MS);
    open.splice(open.indexOf(tenantId), 1);
    if (isRefused) burst.refused++;
    else burst.delivered.push(tenantId);
    return !isRefused;
  }

  private sumUp(): void {
    const { delivered, refused, mostAtOnce, mostForOneTenant } = this.burst;
    this.burst = new Burst();
    for (const tenantId of new Set(delivered)) {
      const count = delivered.filter((each) => each === tenantId).length;
      tellOf(
        'webhook',
        `tenant ${tenantId} got ${count}, the first as number ${delivered.indexOf(tenantId) + 1}`,
      );
    }
    const peaks = `at most ${mostAtOnce} at once and ${mostForOneTenant} for one tenant`;
    tellOf('webhook', `${delivered.length} delivered, ${refused} after a 429, ${peaks}`);
  }
}
