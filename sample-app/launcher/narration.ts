// Everything that the launcher prints while all is well.
import type { RunRecord } from 'nestjs-task-lock';
import type { Counts } from './tally.js';

export function welcome(about: {
  database: string;
  instances: string;
  port: number;
  password: string;
}): void {
  console.log(`
Three instances of one Nest app are running. Each has the same cron jobs, which run every three seconds:
a "daily mail" on one instance, and a billing whose six shards spread over all of them.

  Instances  ${about.instances}
  Database   ${about.database}
  Dashboard  http://127.0.0.1:${about.port}/tasks
  Sign in    admin / ${about.password}
  Health     http://127.0.0.1:${about.port}/health
  Tenants    http://127.0.0.1:${about.port}/tenants/1/messages (sample-app/README.md has the routes)

One of them will be killed in the middle of a mail and a shard, and one in the middle of an export.
Then users sign up, and tenants get webhooks. Ctrl-C stops them all.

${columns('TICK', 'TASK', 'WHAT HAPPENED')}`);
}

export function tell(
  { key, scheduledAt }: RunRecord,
  what: string,
  counts: Record<string, number> = {},
): void {
  const score = Object.entries(counts)
    .map(([name, count]) => `${name} ${count}`)
    .join(', ');
  console.log(columns(scheduledAt?.toTimeString().slice(0, 8) ?? 'by hand', key, what, score));
}

/** For what a request has caused, which has no tick. */
export function tellOf(task: string, what: string): void {
  console.log(columns('', task, what));
}

export function describeEnd(record: RunRecord, success: string): string {
  const { status, instanceId, attempt } = record;
  if (status === 'skipped') return `skipped (${record.reason}), ${record.count} in a row`;
  if (status === 'lost') return `${instanceId} is lost: its lease has expired`;
  if (status !== 'succeeded') return `${instanceId}: ${status}. ${record.error?.message ?? ''}`;
  return attempt > 1 ? `${instanceId} took over and ${success}` : `${instanceId} ${success}`;
}

export function describeShards(attempts: RunRecord[]): string {
  const billers = attempts.filter(({ status }) => status === 'succeeded').map(({ instanceId }) => instanceId);
  return `shards billed by ${billers.join(' ')}`;
}

export function sumUp({ ticks, mails, doubled, unsent }: Counts): void {
  console.log(
    `\nTicks: ${ticks}. Mails in the outbox: ${mails}. Sent twice: ${doubled}. Not sent: ${unsent}.`,
  );
}

function columns(tick: string, task: string, what: string, score = ''): string {
  return `${tick.padEnd(8)}  ${task.padEnd(16)}  ${what.padEnd(38)}  ${score}`.trimEnd();
}
