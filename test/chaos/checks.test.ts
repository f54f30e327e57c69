// A chaos run that finds nothing is only worth as much as its checks.
import { expect, test } from '@jest/globals';
import { findViolations } from './checks.mjs';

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

const failedChecks = (evidence) =>
  Object.entries(findViolations(evidence)).flatMap(([check, found]) => (found.length > 0 ? [check] : []));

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
