// Shows that the seeds reach the situations that the checks are about.
import { isWhole, shardsOf } from './checks/evidence.js';
import { groupOf, runsBeside, scopesOf } from './checks/limits.js';
import { nextTickAfter } from './checks/schedule.js';
import {
  chosenFor,
  doneAt,
  isLastLoss,
  lossesBefore,
  successesOf,
  wasRetriedByHand,
  worksOf,
} from './checks/work.js';
import type { KeyLedger, Ledger, Tenure } from './world/ledger.js';

export function count(ledger: Ledger) {
  const keys = [...ledger.keys.values()];
  const own = {
    stored: countStored,
    follows: countFollows,
    waiting: countWaits,
    shards: countShards,
    edits: countEdits,
    oneTime: countOneTime,
    retries: countSecondChances,
    shardRetries: countShardRetries,
    retention: countDeletions,
    alerts: countAlerts,
    checkpoints: countCheckpoints,
    inbox: countInbox,
    limits: countLimits,
    bounds: countTiming,
    storedBounds: countTiming,
  }[ledger.plan.theme];
  return { ...countCommon(ledger), ...own?.(keys, ledger) };
}

const isStale = ({ job, to, life }: Tenure) => to < Math.min(job?.to, life.diedAt);

function countLimits(keys: KeyLedger[], ledger: Ledger) {
  const tenures = keys.flatMap((seen) => seen.tenures);
  const scopes = tenures.flatMap((tenure) =>
    Array.from(scopesOf(ledger, tenure), (scope) => ({ tenure, ...scope })),
  );
  return {
    claimsInGroups: tenures.filter((tenure) => groupOf(tenure)).length,
    claimsOfTheLastSlot: scopes.filter(
      ({ tenure, claims, limitsOf }) =>
        runsBeside(tenure, claims).length + 1 === limitsOf(tenure).concurrency,
    ).length,
    claimsAfterARate: scopes.filter(({ tenure, claims, limitsOf }) =>
      claims.some(
        ({ startedAt }) => Math.abs(tenure.startedAt - startedAt - limitsOf(tenure).rate?.perMs - 10) <= 10,
      ),
    ).length,
    editsUnderARun: keys.flatMap(({ tenures: own, writes }) =>
      own.filter(({ from, to, found }) =>
        writes.some((it) => from < it.at && it.at < to && it.definition?.input !== found?.definition?.input),
      ),
    ).length,
  };
}

function countCommon(ledger: Ledger) {
  const keys = [...ledger.keys.values()];
  const jobs = keys.flatMap((seen) => seen.allJobs);
  const tenures = keys
    .flatMap((seen) => [...seen.tenures, ...seen.shardTenures])
    .filter((each) => !isWhole(each));
  const damages = keys.flatMap((seen) => seen.damages);
  const problems = ledger.probes.flatMap((probe) => probe.problems);
  const reports = (words: RegExp) =>
    problems.filter(({ code, message }) => words.test(code + message)).length;
  return {
    instances: ledger.lives.length,
    freezes: ledger.lives.flatMap((life) => life.freezes).length,
    runs: jobs.length,
    retries: jobs.filter((job) => job.attempt > 1).length,
    deadHolders: tenures.filter(({ life, to }) => life.diedAt < to).length,
    staleHolders: tenures.filter(isStale).length,
    lateSuccesses: tenures.filter(({ to, succeededAt }) => to < succeededAt && succeededAt < Infinity).length,
    claimsNeverStarted: tenures.filter((tenure) => !tenure.job).length,
    commits: jobs.flatMap((job) => job.commits).length,
    refusedCommits: jobs.flatMap((job) => job.refusedCommits).length,
    renewalsInPlace: ledger.renewalsInPlace,
    quickReleases: ledger.quickReleases,
    damagedRows: damages.length,
    repairs: damages.filter((damage) => damage.overwritten).length,
    clockJumps: ledger.jumps.length,
    ticksRunEarly: jobs.filter((job) => job.tick > job.from).length,
    healthAnswers: ledger.probes.length,
    reportsOfTheStore: reports(/^STORE_UNAVAILABLE/),
    reportsOfNoInstance: reports(/^NO_INSTANCE/),
    reportsOfTheClock: reports(/^CLOCK_JUMP/),
    reportsOfLockedRows: reports(/^OVERDUE.*is locked/),
    reportsOfMissedTicks: reports(/^OVERDUE.*make up for it/),
    reportsOfNoRoom: reports(/^OVERDUE.*maxConcurrentRuns/),
  };
}

function countCheckpoints(keys: KeyLedger[]) {
  const jobs = keys.flatMap((seen) => seen.allJobs);
  const saves = jobs.flatMap((job) => job.saves.map((save) => ({ ...save, job })));
  const stored = saves.filter(({ storedAt }) => storedAt < Infinity);
  const resumed = jobs.filter(({ lastCheckpoint }) => lastCheckpoint !== undefined);
  const used = stored.filter(({ value }) => resumed.some(({ lastCheckpoint }) => lastCheckpoint === value));
  return {
    checkpointsStored: stored.length,
    checkpointsOfStaleHolders: saves.filter(
      ({ job, storedAt }) => storedAt === Infinity && job.tenure && isStale(job.tenure),
    ).length,
    runsFromACheckpoint: resumed.length,
    shardsFromACheckpoint: resumed.filter(({ shard }) => shard).length,
    storedTasksFromACheckpoint: resumed.filter(({ handler }) => handler).length,
    commitsOfDeadHoldersUsed: used.filter(
      ({ isInTransaction, job }) => isInTransaction && job.life.diedAt < job.tenure?.to,
    ).length,
    jobsStoppedByAShutdown: jobs.filter(({ stoppingAt, toldAt }) => stoppingAt < toldAt).length,
  };
}

function countAlerts(keys: KeyLedger[]) {
  const failures = keys.flatMap((seen) =>
    seen.stays('failure').map(({ entry, life }) => ({
      recorder: life,
      alerts: seen.alerts.filter(({ runId }) => runId === entry.value.record.id),
    })),
  );
  const heard = failures.filter(({ alerts }) => alerts.length > 0);
  return {
    failuresHeard: heard.length,
    failuresHeardFromARecorderWithNoHook: heard.filter(({ recorder }) => !recorder.hasOnFailure).length,
    failuresHeardAfterTheirRecorderDied: heard.filter(
      ({ recorder, alerts }) => recorder.diedAt < alerts[0].from,
    ).length,
    failuresHeardAgainAfterADeath: heard.filter(({ alerts }) => alerts[0].life.diedAt < alerts[1]?.from)
      .length,
  };
}

function countDeletions(keys: KeyLedger[]) {
  const deleted = keys.flatMap((seen) => seen.stays('run')).filter(({ to }) => to < Infinity);
  return {
    recordsExpired: deleted.filter(({ entry, to }) => entry.expiresAt <= to).length,
    recordsTrimmed: deleted.filter(({ entry, to }) => entry.expiresAt > to).length,
    recordsWrittenByAnAppWithoutTheTask: deleted.filter(({ life }) => life.keys.length === 0).length,
  };
}

function countStored(keys: KeyLedger[], { plan }: Ledger) {
  const calls = keys.flatMap((seen) => seen.schedulings);
  const answers = (answer: unknown) => calls.filter((call) => call.answer === answer).length;
  const jobs = keys.flatMap((seen) => seen.jobs).filter((job) => job.handler);
  const ats = jobs.filter(({ tick, tenure }) => tick !== undefined && tick === tenure?.found?.definition?.at);
  const claims = (test: (tenure: Tenure, seen: KeyLedger) => boolean) =>
    keys.flatMap((seen) => seen.tenures.filter((tenure) => tenure.holder.handler && test(tenure, seen)))
      .length;
  return {
    runsOfAnAt: ats.length,
    lateRunsOfAnAt: ats.filter(({ tick, from }) => from > tick + plan.leaseMs).length,
    replacements: answers('replaced'),
    schedulesUnchanged: answers('unchanged'),
    schedulesFinished: answers('finished'),
    schedulesSuperseded: answers('superseded'),
    schedulesByTheirOwnRun: calls.filter(({ by, answer }) => by && answer === 'replaced').length,
    unschedules: answers(true),
    claimsInOneCommitWithAChange: claims(({ from }, { writes }) =>
      writes.some(({ at, dropsWork }) => at === from && dropsWork === 'surely'),
    ),
    failuresAfterAChange: claims(
      ({ from, to, job }, { writes }) =>
        job?.threw && writes.some(({ at, dropsWork }) => dropsWork && from < at && at < to),
    ),
    retriesDroppedByAChange: keys.flatMap(({ writes }) =>
      writes.filter(({ dropsWork }, index) => dropsWork && writes[index - 1]?.hasRetry),
    ).length,
    runsThatWaitedForRoom: jobs.filter(
      ({ life, handler, tick, from, key }) =>
        life.maxPerInstance[handler] === 1 &&
        jobs.some(
          (each) =>
            each.life === life &&
            each.handler === handler &&
            each.key !== key &&
            each.from < tick &&
            tick < each.to &&
            each.to <= from,
        ),
    ).length,
  };
}

function countClaims(keys: KeyLedger[], test: (seen: KeyLedger, tenure: Tenure) => unknown) {
  return keys.flatMap((seen) => seen.tenures.filter((tenure) => test(seen, tenure))).length;
}

const hasJoined = ({ holder }: Tenure) => holder.workId && !holder.retryOf;

function countSecondChances(keys: KeyLedger[]) {
  const advice = keys.flatMap((seen) => seen.allJobs).map((job) => job.advice);
  return {
    reruns: countClaims(keys, lossesBefore),
    fifthLosses: countClaims(keys, isLastLoss),
    nonRetryableErrors: advice.filter((each) => each === 'never').length,
    retryAfterErrors: advice.filter((each) => typeof each === 'number').length,
    retriesByHand: countClaims(keys, wasRetriedByHand),
    triggersThatJoined: countClaims(keys, (_, tenure) => hasJoined(tenure)),
    workMadeGood: keys.flatMap((seen) =>
      worksOf(seen).filter((attempts) => attempts.length > 1 && doneAt(seen, attempts) < Infinity),
    ).length,
  };
}

function countOneTime(keys: KeyLedger[], { probes, retriedInBulk }: Ledger) {
  const ended = (as: string) => probes.at(-1)?.tasks?.filter(({ outcome }) => outcome === as).length ?? 0;
  return {
    ...countSecondChances(keys),
    retriedInBulk,
    endedAsSucceeded: ended('succeeded'),
    endedAsFailed: ended('failed'),
    endedAsCancelled: ended('cancelled'),
  };
}

function countShardRetries(keys: KeyLedger[], ledger: Ledger) {
  const seen = ledger.of(ledger.plan.keys[0]);
  const completions = successesOf(seen).filter(({ holder }) => holder.workId);
  return {
    completedByRetry: completions.filter(({ holder }) => holder.retryOf).length,
    completedByChosenShards: completions.filter((whole) => chosenFor(seen, whole)).length,
    followersOfACompletedRun: countClaims(keys, (_, { job }) =>
      completions.some(({ holder }) => holder.runId === job?.causedBy),
    ),
    rerunsOfShards: seen.shards.flatMap((own) => own.tenures.filter((each) => lossesBefore(seen, each, own)))
      .length,
  };
}

function countTiming(keys: KeyLedger[], { plan }: Ledger) {
  const ticks = keys.flatMap((seen) =>
    seen.tenures
      .filter(({ holder }) => holder.origin === 'tick' && !holder.retryOf)
      .map(({ holder, from }) => ({ holder, ...seen.writes.findLast(({ at }) => at <= from) })),
  );
  const edits = keys.flatMap(({ writes }) => writes.slice(1).map((write, index) => [writes[index], write]));
  return {
    delayedTicks: ticks.filter(({ delayMs }) => delayMs > 0).length,
    ticksDelayedPastTheNext: ticks.filter(
      (each) =>
        each.declaration &&
        nextTickAfter(each, each.holder.scheduledAt) < each.holder.scheduledAt + each.delayMs,
    ).length,
    ticksAtABound: ticks.filter(({ holder, declaration }) =>
      [declaration?.startAt, declaration?.endAt].includes(holder.scheduledAt),
    ).length,
    jittersLowered: edits.filter(([before, after]) => after.declaration && after.delayMs < before.delayMs)
      .length,
    tasksThatEnded: keys.filter(({ writes }) => writes.at(-1)?.declaration?.endAt < plan.endAt).length,
  };
}

function countEdits(keys: KeyLedger[]) {
  const edits = keys.flatMap((seen) => seen.schedulings).filter(({ expected }) => expected !== undefined);
  const refused = edits.filter(({ refusal }) => refusal === 'VERSION_CONFLICT');
  return {
    editsMade: edits.filter(({ answer }) => answer === 'replaced').length,
    editsRefused: refused.filter(({ expected }) => expected !== null).length,
    creationsMade: edits.filter(({ answer }) => answer === 'created').length,
    creationsRefused: refused.filter(({ expected }) => expected === null).length,
  };
}

function countInbox(keys: KeyLedger[], { cutInboxes }: Ledger) {
  const calls = keys.flatMap((seen) => seen.schedulings.filter(({ inbox }) => inbox));
  const withClaim = keys.flatMap((seen) =>
    seen.schedulings.filter(({ inbox, to }) => inbox && seen.tenures.some(({ from }) => from === to)),
  );
  return {
    committedCalls: calls.length,
    committedByOwnRun: calls.filter(({ by }) => by).length,
    appliedByAClaim: withClaim.length,
    getsOfWaitingCalls: keys.flatMap(({ looks, schedulings }) =>
      looks.filter((look) =>
        schedulings.some(({ inbox, from, to }) => inbox && from < look.from && to > look.to),
      ),
    ).length,
    cutInboxes,
  };
}

function countFollows(_keys: KeyLedger[], ledger: Ledger) {
  const uses = Object.entries(ledger.plan.upstreams).flatMap(([key, upstream]) =>
    ledger.of(key).jobs.flatMap((job) => {
      const cause = ledger.of(upstream).tenures.find(({ holder }) => holder.runId === job.causedBy);
      return cause && job.attempt === 1 ? { job, cause } : [];
    }),
  );
  const followers = Object.keys(ledger.plan.upstreams).map((key) => ledger.of(key));
  return {
    successesUsed: uses.length,
    lateSuccessesUsed: uses.filter(({ cause }) => cause.to < cause.succeededAt).length,
    successesUsedAfterADeath: uses.filter(({ job, cause }) => cause.life.diedAt < job.from).length,
    successesUsedByAnotherApp: uses.filter(({ job, cause }) => !cause.life.keys.includes(job.key)).length,
    backlogsLeftInTheFeed: followers.filter(({ writes }) => writes.some(({ following }) => following?.owed))
      .length,
    successesDeleted: [...ledger.entries.values()].filter(
      ({ entry, to }) => entry.kind === 'success' && to < Infinity,
    ).length,
    gapsOfFollowers: new Set(
      followers.flatMap(({ records }) => records.filter(({ count }) => count).map(({ id }) => id)),
    ).size,
  };
}

function countWaits(keys: KeyLedger[]) {
  const triggers = keys.flatMap((seen) => seen.triggerWaits);
  const calls = keys.flatMap((seen) => seen.callWaits.map((wait) => ({ ...wait, seen })));
  return {
    waitsForARun: triggers.filter(({ record }) => record).length,
    waitsForARetry: triggers.filter(({ record }) => record?.attempt > 1).length,
    waitsForALostRun: triggers.filter(({ record }) => record?.status === 'lost').length,
    waitsForAWithdrawnTrigger: triggers.filter(({ refusal }) => refusal === 'CANCELLED').length,
    waitersThatGotTheKey: calls.filter(
      ({ ran, from, to, seen }) => ran && seen.tenures.some((each) => from < each.to && each.to < to),
    ).length,
    waitersThatGaveUp: calls.filter(({ ran }) => ran === false).length,
  };
}

function countShards(keys: KeyLedger[]) {
  const wholes = keys.flatMap((seen) =>
    seen.tenures.filter(isWhole).map((whole) => ({ ...whole, shards: shardsOf(seen, whole) })),
  );
  const shards = wholes.flatMap((whole) => whole.shards);
  return {
    wholes: wholes.length,
    wholesThatFailed: wholes.filter(({ succeededAt }) => succeededAt === Infinity).length,
    wholesCancelled: wholes.filter(({ cancelledAt }) => cancelledAt < Infinity).length,
    wholesTimedOut: wholes.filter(({ holder, to }) => holder.timeoutAt <= to).length,
    wholesThatOutlivedTheirStarter: wholes.filter(({ life, shards }) =>
      shards.some(({ from }) => from > life.diedAt),
    ).length,
    wholesOfChosenShards: keys.flatMap((seen) => seen.tenures.filter((whole) => chosenFor(seen, whole)))
      .length,
    shardRetries: shards.filter(({ holder }) => holder.retryOf).length,
    staleShards: shards.filter(isStale).length,
    lateSuccessesOfShards: shards.filter(({ to, succeededAt }) => to < succeededAt && succeededAt < Infinity)
      .length,
    refusedCommitsOfShards: shards.flatMap(({ job }) => job?.refusedCommits ?? []).length,
  };
}
