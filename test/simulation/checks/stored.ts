// Whether a stored task is what its last `schedule` made it, and runs as that.
import { isBroadcastKey } from '../world/broadcasts.js';
import { type KeyLedger, overlaps, type RowEntry, type Tenure } from '../world/ledger.js';
import type { Scheduling } from '../world/scheduling.js';
import { type Check, isUnaware, same, settingsDuring, spans } from './evidence.js';
import { attemptsAtWork, attemptsBefore, hasRebooked } from './work.js';

/** The writes that changed the definition. */
export function changesOf({ writes }: KeyLedger) {
  return writes.filter((write, index) => !same(write.definition, writes[index - 1]?.definition));
}

/** Calls that share a commit leave only the last one's definition. */
export function mayShareCommit({ schedulings }: KeyLedger, call: Scheduling, to = call.to) {
  const { life, from } = call;
  return schedulings.some(
    (each) => each !== call && each.life === life && each.from <= to && each.settledAt >= from,
  );
}

function isTrue(seen: KeyLedger, call: Scheduling) {
  const { from, to, definition, answer, by } = call;
  const during = settingsDuring(seen, from, to);
  if (
    answer === 'unchanged' &&
    !seen.schedulings.some((each) => each !== call && same(each.definition, definition))
  )
    return false;
  if (mayShareCommit(seen, call)) return true;
  if (answer === 'superseded')
    return by && seen.schedulings.some((each) => each !== call && overlaps(each, by.tenure.from, to));
  const attempts = seen.tenures.filter(({ holder }) => holder.scheduledAt === definition?.at);
  if (answer === 'finished' && definition.at === undefined)
    return during.some((write) => same(write.definition, definition) && write.declaration.endAt < to);
  if (answer === 'finished') {
    const hasSucceeded = attempts.some(({ succeededAt }) => succeededAt <= to);
    return hasSucceeded && during.some((write) => write.definition?.work === definition.work);
  }
  if (answer === 'running' && !attempts.some((each) => overlaps(each, from, to))) return false;
  if (answer === 'failed' && !attempts.some((each) => each.to <= to && each.succeededAt >= from))
    return false;
  if (answer === 'cancelled' && !attempts.some(({ cancelledAt }) => cancelledAt <= to)) return false;
  if (!definition && !(seen.writes[0]?.at < from)) return true;
  return during.some((write) => same(write.definition, definition));
}

export const storedChecks: Record<string, Check> = {
  *'schedule-obeyed'({ seen, ledger }) {
    for (const call of seen.schedulings) {
      if (call.to < Infinity && call.answer !== undefined && !isTrue(seen, call))
        yield `the answer "${call.answer}" at ${ledger.time(call.to)} is not so`;
    }
    // A call explains one change. Spending the one that ends first leaves the most for later changes.
    const unspent = seen.schedulings.toSorted((a, b) => Math.sign(a.to - b.to) || 0);
    for (const { at, definition } of changesOf(seen)) {
      const cause = unspent.findIndex((each) => spans(each, at, at) && same(each.definition, definition));
      if (cause < 0) yield `the definition changed at ${ledger.time(at)}, and nobody had asked`;
      else unspent.splice(cause, 1);
    }
  },

  *'edit-undoes-nothing'({ seen, ledger }) {
    const changes = changesOf(seen);
    for (const call of seen.schedulings.filter((each) => each.expected !== undefined)) {
      const index = changes.findIndex((write) => same(write.definition, call.definition));
      if (index < 0) continue;
      const what = `the edit of ${ledger.time(call.from)}`;
      const replaced = changes[index - 1]?.definition?.input ?? null;
      if (call.refusal === 'VERSION_CONFLICT') yield `${what} took effect, and was told of a conflict`;
      if (replaced !== call.expected && !mayShareCommit(seen, call, changes[index].at))
        yield `${what} replaced ${replaced}, and its caller had read ${call.expected}`;
    }
  },

  *'own-schedule-yields'({ seen }) {
    const changes = changesOf(seen);
    for (const { by, definition } of seen.schedulings.filter((each) => each.by?.tenure?.found)) {
      const index = changes.findIndex((write) => same(write.definition, definition));
      const { found } = by.tenure;
      // An edit that keeps the `at` and the handler must not end a loop that books itself.
      const isMereEdit = (write: RowEntry) =>
        write.definition?.at !== undefined && write.definition.work === found.definition?.work;
      if (changes.some((write, at) => at < index && write.at > found.at && !isMereEdit(write)))
        yield `${by.id} scheduled its own key, although that had changed since its claim`;
    }
  },

  *'nothing-after-unschedule'({ seen, ledger }) {
    for (const call of seen.schedulings.filter((each) => !each.definition)) {
      for (const { holder, from } of seen.tenures) {
        if (from <= call.to || holder.origin === 'call') continue;
        if (!seen.schedulings.some((each) => each.definition && !each.by && overlaps(each, call.from, from)))
          yield `${holder.runId} was claimed after the unschedule of ${ledger.time(call.to)}`;
      }
    }
  },

  *'no-retry-of-old-schedule'({ seen }) {
    for (const tenure of seen.tenures) {
      const { holder, found } = tenure;
      const [before] = attemptsBefore(seen, tenure);
      // A run that books its own next `at` is still rerun if it is cut off.
      const isItsOwn = ({ definition }: RowEntry) =>
        hasRebooked(seen, before) &&
        seen.schedulings.some((each) => each.by === before.job && same(each.definition, definition));
      const changes = seen.writes.filter(
        ({ dropsWork, era }) => dropsWork === 'surely' && before?.found?.era < era && era <= found?.era,
      );
      if (!changes.every(isItsOwn))
        yield `${holder.runId} retries ${holder.retryOf}, whose schedule or handler is gone`;
    }
  },

  *'runs-as-stored'({ seen }) {
    for (const { id, handler, input, tenure } of seen.jobs.filter(
      (job) => job.handler && job.tenure?.found,
    )) {
      const { definition } = tenure.found;
      if (handler !== definition?.handler) yield `${id} went to the handler ${handler}`;
      // The stored input is then that of the next `at`, and the rerun keeps the one that its work had.
      const booker = attemptsAtWork(seen, tenure).find(
        (each) => each.from < tenure.from && hasRebooked(seen, each),
      );
      const wasStoredFor = ({ from, to }: Tenure) =>
        settingsDuring(seen, from, to).some((each) => each.definition?.input === JSON.stringify(input));
      if (booker && wasStoredFor(booker)) continue;
      if (typeof input !== 'string' && JSON.stringify(input) !== definition?.input)
        yield `${id} got ${JSON.stringify(input)}, and ${definition?.input} was stored at its claim`;
    }
  },

  /** That it runs no more than once is for `once-per-tick` to say. */
  *'at-runs'({ seen, records, ledger }) {
    const { definition, paused } = seen.writes.at(-1) ?? {};
    if (definition?.at === undefined || paused) return;
    const since = seen.writes.findLast(({ dropsWork }) => dropsWork === 'surely').at;
    const hasRun = seen.tenures.some(
      ({ holder, from, job }) =>
        from >= since &&
        holder.scheduledAt === definition.at &&
        (job || records.some(({ id, error }) => id === holder.runId && error)),
    );
    if (!hasRun) yield `the at of ${ledger.time(definition.at)} neither ran nor has a stored reason`;
  },

  /** For handlers and for shards. A run that has lost its lease leaves its room, even if it goes on. */
  *'max-per-instance'({ key, seen, ledger }) {
    const limited = [...ledger.keys.values()]
      .flatMap((each) => each.allJobs)
      .filter((job) => job.handler ?? job.shard);
    for (const job of seen.allJobs.filter((each) => each.handler ?? each.shard)) {
      const { life, handler, from } = job;
      const others = limited.filter(
        (each) =>
          each !== job &&
          each.life === life &&
          (each.handler ?? each.key) === (handler ?? key) &&
          each.from <= from &&
          // A broadcast starts in the very instant in which the job before it has ended.
          !(isBroadcastKey(each.key) && job.to <= each.from) &&
          isUnaware(each, from),
      );
      if (others.length >= life.maxPerInstance[handler ?? key])
        yield `${job.id} started on ${life.name} beside ${others.map(({ id }) => id).join(' and ')}`;
    }
  },
};
