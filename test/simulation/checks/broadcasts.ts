// A broadcast has a key for each instance that it is sent to. These checks take the place of a task's for such a key.
import { isBroadcastKey } from '../world/broadcasts.js';
import type { Ledger, Life } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import type { Check } from './evidence.js';
import { holderChecks } from './holders.js';

const isFor = (key: string, { bootId }: Life) => key.includes(`:${bootId}:`);

export const broadcastKeyChecks: Record<string, Check> = {
  'no-run-without-lock': holderChecks['no-run-without-lock'],
  'never-freed-early': holderChecks['never-freed-early'],
  'stale-holder-told': holderChecks['stale-holder-told'],
  'stale-holder-fenced': holderChecks['stale-holder-fenced'],

  *'broadcast-runs-once'({ key, seen }) {
    if (seen.jobs.length > 1) yield `it ran ${seen.jobs.length} times`;
    for (const { life } of seen.jobs) if (!isFor(key, life)) yield `${life.name} ran another instance's part`;
  },

  *'broadcast-leaves-nothing'({ key, seen, ledger, row }) {
    if (row && !(row.state.forgetAt < ledger.plan.endAt + 10 * 60_000))
      yield 'its row is not about to be deleted';
    if (seen.stays('failure').length > 0) yield 'it stored a call of onFailure';
    if (
      ledger.probes.some(({ problems, tasks = [] }) =>
        [...problems, ...tasks].some((each) => each.key === key),
      )
    )
      yield 'health() or list() showed it';
  },
};

/** For the calls that were answered. */
export function* judgeBroadcasts(ledger: Ledger) {
  const { leaseMs, pollMs } = ledger.plan;
  for (const { from, to, input, records } of ledger.broadcasts.filter((call) => call.records)) {
    const jobs = [...ledger.keys].flatMap(([key, seen]) =>
      isBroadcastKey(key) ? seen.jobs.filter((job) => job.input === input) : [],
    );
    for (const life of ledger.lives.filter(({ keys }) => keys.length > 0)) {
      const own = records.filter(({ key }) => isFor(key, life));
      const job = jobs.find((each) => each.life === life);
      const wasUp =
        Math.max(life.declaredAt, life.listedAt) < from &&
        Math.min(life.stoppingAt, life.diedAt, life.lapsesAt) > to;
      const wasTaken =
        own[0] &&
        ledger
          .of(own[0].key)
          .tenures.some(
            (each) =>
              each.life === life &&
              each.holder.runId === own[0].id &&
              !own[0].error?.message.includes('never took'),
          );
      if (own.length > 1 || (own.length === 0 && (job || wasUp)))
        yield `${input} gave ${own.length} records for ${life.name}`;
      else if (wasUp && !wasTaken && ledger.isQuiet(from - leaseMs, from + 2 * pollMs + SLACK_MS))
        yield `${life.name} was well, and did not take ${input}`;
      else if (own[0]?.status === 'succeeded' && (!(job?.to <= to) || job.threw))
        yield `${input} gave a success for ${life.name} that had not happened`;
      else if (own[0]?.status === 'running') yield `${input} was answered while ${life.name} ran it`;
    }
  }
}

export function countBroadcasts(_keys: unknown, { broadcasts }: Ledger) {
  const records = broadcasts.flatMap((call) => call.records ?? []);
  const lost = records.filter(({ status }) => status === 'lost');
  const untaken = lost.filter(({ error }) => error.message.includes('never took'));
  return {
    broadcastsAnswered: broadcasts.filter((call) => call.records).length,
    broadcastsUnanswered: broadcasts.filter((call) => !call.records).length,
    broadcastRecords: records.length,
    broadcastsLostMidway: lost.length - untaken.length,
    broadcastsNeverTaken: untaken.length,
  };
}
