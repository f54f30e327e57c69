// Bugs in `keepRunning` and `broadcast`.
const KEEP = 'core/machine/work/keep-running.ts';
const BROADCAST = 'core/machine/work/broadcast.ts';

const KEEP_RUNNING_FAULTS = [
  {
    name: 'a restart is claimed while the key is held',
    check: 'one-at-a-time',
    edits: [
      [KEEP, '!isHeld(draft) && takePendingWork', 'takePendingWork'],
      ['core/machine/work/pending-work.ts', " || holder?.origin === 'keep-running'", ''],
    ],
  },
  {
    name: 'a hand-over is followed by the longest back-off',
    check: 'starts-again',
    edits: [[KEEP, 'notBefore: endedAt }', 'notBefore: endedAt + DEFAULT_MAX_DELAY_MS }']],
  },
  {
    name: 'a quick failure is restarted at once',
    check: 'backs-off',
    edits: [[KEEP, 'next.failedAt! + delayMs', 'next.failedAt!']],
  },
  {
    name: 'a shutdown lets a task that keeps running go on',
    check: 'hands-over',
    edits: [['engine/scheduling/scheduler.ts', 'this.parts.keptRuns.onShutdown();', '']],
  },
  {
    name: 'a pause lets a task that keeps running go on',
    check: 'hands-over',
    edits: [[KEEP, 'if (controls.paused) askToStop(state, true);', '']],
  },
  {
    name: 'a hand-over counts as a quick failure',
    check: 'hand-over-is-no-failure',
    edits: [[KEEP, "record.status === 'cancelled' || lease.cancel", 'false']],
  },
  {
    name: 'each quick failure from the fifth on calls onFailure',
    check: 'fifth-failure-alerts',
    edits: [[KEEP, 'isFailing && !next.isFailing', 'isFailing']],
  },
  {
    name: 'health() says nothing of a task that keeps failing',
    check: 'failing-is-reported',
    edits: [['core/views/problems.ts', 'keepsFailing(state) && !draft.controls.paused', 'false']],
  },
];

const BROADCAST_FAULTS = [
  {
    name: "any instance takes another's part of a broadcast",
    check: 'broadcast-runs-once',
    edits: [['engine/scheduling/offers.ts', 'key.startsWith(this.prefix)', "key.startsWith('broadcast:')"]],
  },
  {
    name: 'an offer that is sent again is made again',
    check: 'broadcast-runs-once',
    edits: [[BROADCAST, 'if (state.broadcast) return;', '']],
  },
  {
    name: 'an offer does not wake its instance',
    check: 'broadcast-is-answered',
    edits: [['core/machine/settle.ts', 'offeredSince(draft.state)', 'undefined']],
  },
  {
    name: "a broadcast's row is kept as long as a one-off key's",
    check: 'broadcast-leaves-nothing',
    edits: [[BROADCAST, 'state.forgetAt = now + KEEP_ANSWER_MS;', '']],
  },
  {
    name: "a broadcast's row is listed as a task",
    check: 'broadcast-leaves-nothing',
    edits: [['core/machine/commands/commands.ts', 'if (state.broadcast) return false;', '']],
  },
];

export const ALWAYS_FAULTS = [
  ...KEEP_RUNNING_FAULTS.map((fault) => ({ ...fault, theme: 'keepRunning' })),
  ...BROADCAST_FAULTS.map((fault) => ({ ...fault, theme: 'broadcasts' })),
];
