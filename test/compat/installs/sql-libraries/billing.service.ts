import { once } from 'node:events';
import { Injectable } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import {
  currentRun,
  ExclusiveCron,
  TaskHandler,
  TaskLockService,
  TaskManager,
  type TaskRun,
} from 'nestjs-task-lock';
import { type Client, CLIENTS } from './clients.js';

type Send = (sql: string) => unknown;
type Fence = (send: Send) => Promise<void>;

/** What sql-libraries.mjs asks of an instance. */
export interface Order {
  key: string;
  invoice: number;
  isolation: string;
  leaseMs?: number;
  twist?: keyof typeof TWISTS;
  /** Runs the recipe that books a task, and ends its transaction so. */
  booking?: 'commit' | 'roll back';
}

const settings: { library: string; url: string; table: string } = JSON.parse(process.env.SETTINGS!);

const report = (event: string, details: object = {}) => process.send!({ event, ...details });

/** Waits for the test to freeze and wake this process. */
async function pause(send: Send): Promise<void> {
  // A read, so that the transaction has a snapshot from before the takeover.
  await send(`SELECT COUNT(*) FROM ${settings.table}`);
  const woken = once(process, 'SIGCONT');
  report('paused');
  await woken;
}

const causes = (error: any): string => (error ? `${error.message} ${causes(error.cause)}` : '');

/** What happens in place of a recipe's `fence(send)`. */
const TWISTS = {
  async 'frozen before fence'(fence: Fence, send: Send) {
    await pause(send);
    await fence(send);
  },
  // Past the holder's last look at its own clock, so that only the server can refuse.
  'frozen inside fence': (fence: Fence, send: Send, _: Client, invoice: number) =>
    fence(async (sql) => {
      await pause(send);
      try {
        await send(sql);
      } catch (error) {
        report('refused by the server', { invoice, message: causes(error) });
        throw error;
      }
    }),
  'not awaited': (fence: Fence, send: Send) => fence((sql) => void send(sql)),
  outside: (fence: Fence, _: Send, client: Client) => fence((sql) => client.outside(sql)),
};

function failingAfterEnqueue(tasks: TaskManager): TaskManager {
  const inTransaction = (send: Send) => ({
    async enqueue(handler: string, input: unknown) {
      await tasks.inTransaction(send).enqueue(handler, input);
      throw new Error('rolled back');
    },
  });
  return { inTransaction } as unknown as TaskManager;
}

@Injectable()
export class BillingService {
  private readonly clients: Record<string, Client> = {};

  constructor(
    private readonly locks: TaskLockService,
    private readonly tasks: TaskManager,
  ) {}

  @Cron('* * * * * *')
  @ExclusiveCron('billing', { timeoutMs: 60_000, catchUp: 'all' })
  async everySecond(): Promise<void> {
    const run = currentRun();
    const invoice = run.scheduledAt!.getTime() / 1000;
    await this.client('READ COMMITTED').pay(run, invoice);
    report('tick', { invoice });
  }

  @TaskHandler('receipt')
  async receipt(run: TaskRun<{ invoice: number }>): Promise<void> {
    report('receipt', run.input);
  }

  async obey({ key, invoice, isolation, leaseMs, twist, booking }: Order): Promise<void> {
    const client = this.client(isolation);
    if (booking) {
      return client.book(booking === 'commit' ? this.tasks : failingAfterEnqueue(this.tasks), invoice).then(
        () => void report('done', { invoice, outcome: 'committed' }),
        (error) => void report('done', { invoice, outcome: causes(error).trim() }),
      );
    }
    const job = async (run: TaskRun) => {
      const fenced: TaskRun['fenced'] = (work) =>
        run.fenced((fence) => work(twist ? (send) => TWISTS[twist](fence, send, client, invoice) : fence));
      await client.pay({ ...run, fenced }, invoice).then(
        () => report('done', { invoice, outcome: 'committed' }),
        (error) => report('done', { invoice, outcome: error.code, message: causes(error) }),
      );
    };
    await this.locks.runExclusive(key, job, { leaseMs, waitMs: 50_000 });
  }

  private client(isolation: string): Client {
    return (this.clients[isolation] ??= CLIENTS[settings.library](settings.url, isolation));
  }
}
