// A chaos run that finds nothing is only worth as much as its checks.
import { expect, test } from '@jest/globals';
import {
  findExportViolations,
  findFollowerViolations,
  findViolations,
  findWaitingViolations,
} from './checks.mjs';

/** Ticks 100 to 500: a run, a run that is frozen past its lease, a gap of two, and the run that takes over. */
function cleanEvidence(): any {
  const entry = (event, token, tick, more = {}) => ({
    event,
    token,
    tick,
    runId: `run-${token}`,
    attempt: 1,
    instance: 'a',
    ...more,
  });
  const record = (token, tick, status) => ({
    id: `run-${token}`,
    status,
    scheduledAt: tick,
    startedAt: tick,
    attempt: 1,
    instanceId: 'a',
  });
  const entries = [
    entry('start', 1, 100),
    entry('end', 1, 100),
    entry('start', 2, 200),
    entry('start', 3, 500),
    entry('count', 3, 500, { earlierWrites: 1 }),
    entry('end', 2, 200, { code: 'LOCK_LOST' }),
    entry('end', 3, 500),
  ];
  return {
    entries: entries.map((fields, position) => ({ ...fields, position })),
    history: [
      record(1, 100, 'succeeded'),
      record(2, 200, 'lost'),
      { status: 'skipped', reason: 'overlap', scheduledAt: 300, until: 400, count: 2 },
      record(3, 500, 'succeeded'),
    ],
    writes: [1, 3],
    everyMs: 100,
    leaseMs: 250,
  };
}

const failedChecks = (evidence, find: (evidence) => object = findViolations) =>
  Object.entries(find(evidence)).flatMap(([check, found]) => (found.length > 0 ? [check] : []));

test('a takeover that keeps the promise passes every check', () => {
  expect(failedChecks(cleanEvidence())).toEqual([]);
});

test.each<[string, string, (evidence: any) => unknown]>([
  ['startedTwice', 'a second start of a tick', ({ entries }) => (entries[2].tick = 100)],
  ['unaccountedFor', 'ticks with no run and no reason', ({ history }) => history.splice(2, 1)],
  ['misrecorded', 'a run that the history lacks', ({ history }) => history.pop()],
  ['misrecorded', 'a success that never started', ({ entries }) => entries.shift()],
  ['misrecorded', 'a run credited to another instance', ({ history }) => (history[0].instanceId = 'b')],
  ['misrecorded', 'a run that started before its tick', ({ history }) => (history[0].startedAt = 99)],
  ['misrecorded', 'a gap with the wrong count', ({ history }) => (history[2].count = 3)],
  [
    'misrecorded',
    'a gap over a tick that ran',
    ({ history }) => Object.assign(history[2], { until: 500, count: 3 }),
  ],
  ['misrecorded', 'ticks in two gaps', ({ history }) => history.push(history[2])],
  ['staleWrites', 'a write that lands after the takeover', ({ entries }) => (entries[4].earlierWrites = 0)],
  ['staleWrites', 'a refused write that is there', ({ entries }) => (entries[6].code = 'LOCK_LOST')],
  ['earlyTakeovers', 'an overlap within the lease', (evidence) => (evidence.leaseMs = 301)],
  ['tokensOutOfOrder', 'a token given out again', ({ entries }) => (entries[3].token = 2)],
])('%s finds %s', (check, _, spoil) => {
  const evidence = cleanEvidence();
  spoil(evidence);
  expect(failedChecks(evidence)).toContain(check);
});

/** Three successes: the follower ran two, and the third is a gap. */
function followerEvidence(): any {
  const start = (causedBy, tick) => ({
    event: 'start',
    causedBy,
    tick,
    attempt: 1,
    input: `result of ${causedBy}`,
  });
  return {
    upstream: ['a', 'b', 'c'].map((id, scheduledAt) => ({ id, scheduledAt, status: 'succeeded' })),
    entries: [start('a', 0), start('b', 1)],
    history: [{ causedBy: 'a' }, { causedBy: 'b' }, { status: 'skipped', count: 1 }],
  };
}

test.each<[string, string, (evidence: any) => unknown]>([
  ['followedTwice', 'a second run for a success', ({ entries }) => entries.push(entries[0])],
  ['neverFollowed', 'a success with no run and no reason', ({ history }) => history.pop()],
  ['wrongCause', "another success's result", ({ entries }) => (entries[1].input = entries[0].input)],
  ['wrongCause', "another success's tick", ({ entries }) => (entries[1].tick = 0)],
  ['wrongCause', 'a run after a failure', ({ upstream }) => (upstream[0].status = 'failed')],
])('%s finds %s', (check, _, spoil) => {
  const evidence = followerEvidence();
  expect(failedChecks(evidence, findFollowerViolations)).toEqual([]);
  spoil(evidence);
  expect(failedChecks(evidence, findFollowerViolations)).toEqual([check]);
});

test.each<[string, string, object]>([
  ['startedTwice', 'a second start of an attempt', { event: 'start' }],
  ['wrongAnswers', 'a run that has not ended', { status: 'running' }],
  ['wrongAnswers', 'an attempt that is not the last', { runId: 'run-1', status: 'failed', attempt: 1 }],
  ['wrongAnswers', "another trigger's run", { input: 'other' }],
  ['wrongAnswers', 'a success that never started', { runId: 'run-3' }],
])('%s finds %s', (check, _, fault) => {
  const starts = [1, 2].map((attempt) => ({
    event: 'start',
    input: 'ours',
    runId: `run-${attempt}`,
    attempt,
  }));
  const answer = { ...starts[1], event: 'answer', status: 'succeeded' };
  const judge = (last) => failedChecks({ entries: [...starts, last], history: [] }, findWaitingViolations);
  expect([judge(answer), judge({ ...answer, ...fault })]).toEqual([[], [check]]);
});

test('an export that starts afresh, repeats a page or is left half done is found', () => {
  const judge = ({ page = 1, writes = [1], status = 'succeeded' }) => {
    const entries = [
      { event: 'saved', runId: 'first', tick: 100, token: 1, page: 1 },
      { event: 'resume', runId: 'second', tick: 100, token: 2, page },
    ];
    const history = [
      { id: 'first', scheduledAt: 100, status },
      { id: 'next', scheduledAt: 200, status: 'succeeded' },
    ];
    const found = findExportViolations({ entries, history, pages: 2, writesOf: () => writes });
    return Object.keys(found).filter((name) => found[name].length > 0);
  };
  expect([{}, { page: 0 }, { writes: [1, 2] }, { writes: [] }, { status: 'lost' }].map(judge)).toEqual([
    [],
    ['checkpointsLost'],
    ['pagesNotWrittenOnce'],
    ['pagesNotWrittenOnce'],
    ['exportsLeftHalfDone'],
  ]);
});
