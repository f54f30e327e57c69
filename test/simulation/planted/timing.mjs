// Bugs in `startAt`, `endAt` and `jitterMs`.
const TIMING = 'core/machine/ticks/timing.ts';

export const TIMING_FAULTS = [
  {
    name: 'ticks go on after endAt',
    theme: 'bounds',
    check: 'once-per-tick',
    edits: [
      [TIMING, 'Math.min(time - tickDelayMs, state.declaration?.endAt ?? Infinity)', 'time - tickDelayMs'],
    ],
  },
  {
    name: 'ticks come before startAt',
    theme: 'bounds',
    check: 'once-per-tick',
    edits: [['core/schedule/ticks.ts', 'Math.max(after, (schedule.startAt ?? -Infinity) - 1)', 'after']],
  },
  {
    name: 'everyMs counts from the epoch in spite of startAt',
    theme: 'bounds',
    check: 'once-per-tick',
    edits: [
      [
        'core/schedule/ticks.ts',
        'const { everyMs, startAt = 0 } = schedule;',
        'const { everyMs } = schedule, startAt = 0;',
      ],
    ],
  },
  {
    name: 'jitter delays nothing',
    theme: 'bounds',
    check: 'jitter-obeyed',
    edits: [['core/machine/draft.ts', 'return jitterMs ? Math.floor(', 'return false ? Math.floor(']],
  },
  {
    name: 'a tick that waits for its jitter gives way to the next',
    theme: 'bounds',
    check: 'ticks-resume',
    edits: [[TIMING, 'Math.min(time - tickDelayMs,', 'Math.min(time,']],
  },
  {
    name: 'a new schedule loses the tick that waits for its jitter',
    theme: 'bounds',
    check: 'every-tick-accounted',
    edits: [['core/machine/ticks/declare.ts', 'const from = tickDelayMs > 0', 'const from = false']],
  },
  {
    name: 'a task outside its bounds has problems',
    theme: 'bounds',
    check: 'no-problem-outside-bounds',
    edits: [['core/views/problems.ts', "code !== 'CLOCK_JUMP' && isDormant(draft)", 'false']],
  },
  {
    name: 'nobody looks at a stored task when it ends',
    theme: 'storedBounds',
    check: 'ended-task-is-finished',
    edits: [['core/machine/settle.ts', 'ended ? undefined : endsAt(draft.state),', '']],
  },
];
