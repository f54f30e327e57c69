// Bugs by which a task stops in silence, `health()` gives a false cause, or a remedy fails or does harm.
const FAULTS = [
  {
    name: 'health only reads, so a read-only store looks well',
    check: 'nothing-silent',
    edits: [['engine/control/health.ts', 'await outage.probe();', '']],
  },
  {
    name: 'health does not try to write the history',
    check: 'nothing-silent',
    edits: [['engine/store/outage.ts', 'settings.maxRecordsPerTask !== undefined', 'false']],
  },
  {
    name: 'health leaves out a damaged row',
    check: 'nothing-silent',
    edits: [
      ['engine/control/task-reader.ts', "[{ code: 'DAMAGED_ROW', key, message }]", '[]'],
      ['engine/control/health.ts', "this.add({ code: 'DAMAGED_ROW', key, message });", ';'],
    ],
  },
  {
    name: 'health leaves out a schedule that is ahead of the clock',
    check: 'nothing-silent',
    edits: [['core/views/problems.ts', '!controls.paused && isAheadOfClock(draft)', 'false']],
  },
  {
    name: 'health leaves out a task that has no instance',
    check: 'nothing-silent',
    edits: [['core/views/problems.ts', '!liveness ||', 'true ||']],
  },
  {
    name: 'health leaves out a task that is overdue',
    check: 'nothing-silent',
    edits: [['core/views/problems.ts', 'if (!overdue) return undefined;', 'return undefined;']],
  },
  {
    name: 'the silence after an outage is put down to the instances',
    check: 'health-is-true',
    edits: [
      ['engine/scheduling/heartbeat.ts', 'this.lapsedAt = this.time();', ';'],
      ['engine/scheduling/heartbeat.ts', 'this.outageAt = this.time();', ''],
      ['engine/scheduling/heartbeat.ts', 'this.isBeating && !isListed', 'false'],
    ],
  },
  {
    name: 'health does not look for a lock on the row',
    check: 'nothing-silent',
    edits: [['engine/control/health.ts', 'report.blameLock(key);', ';']],
  },
  {
    name: 'a pause counts as overdue',
    check: 'health-is-true',
    edits: [
      [
        'core/machine/settle.ts',
        "gap?.reason === 'missed' && !holder && !draft.controls.paused",
        'gap && !holder',
      ],
    ],
  },
  {
    name: 'ticks that are skipped under a run count as overdue',
    check: 'health-is-true',
    edits: [['core/machine/settle.ts', "gap?.reason === 'missed' && !holder", 'gap']],
  },
  {
    name: 'the list hides the ticks that are skipped under a run',
    check: 'skips-are-shown',
    edits: [['core/views/task-views.ts', 'skippedTicks: gap?.reason &&', 'skippedTicks: undefined &&']],
  },
  {
    name: 'a stuck job keeps its slot after its timeout',
    check: 'free-key-is-claimed',
    edits: [['engine/scheduling/claimer.ts', 'onLeaseOver: freeSlot,', '']],
  },
  {
    name: 'any request repairs a damaged row',
    check: 'damage-left-alone',
    edits: [
      [
        'core/machine/transition.ts',
        'if (!repair) throw new DamagedRowError(row.key, damage);\n    repair.onDamage',
        'if (!repair) draft.state = {};\n    repair?.onDamage',
      ],
    ],
  },
  {
    name: 'a repair keeps a bad field',
    check: 'remedies-work',
    edits: [['core/machine/commands/repair.ts', 'draft.state = {', 'draft.state = { ...row.state,']],
  },
  {
    name: 'a repair frees the key under a run',
    check: 'one-at-a-time',
    edits: [['core/machine/commands/repair.ts', "intact === 'was-free' ?", 'true ?']],
  },
  {
    name: 'a repair takes its tokens from the clock alone',
    check: 'tokens-grow',
    edits: [['core/machine/commands/repair.ts', 'history.records[0]?.sequence', '0']],
  },
  {
    name: 'a run that makes up for a missed tick leaves the task overdue',
    check: 'remedies-work',
    edits: [
      [
        'core/machine/leases/claim.ts',
        'state.gap = state.minHoldUntil',
        "if (work.origin === 'tick') state.gap = undefined;\n  state.minHoldUntil",
      ],
    ],
  },
  {
    name: 'a resume leaves the schedule ahead of the clock',
    check: 'remedies-work',
    edits: [['engine/control/control.ts', 'if (history) rewind(draft, history);', '']],
  },
  {
    name: 'a resume leaves a lease ahead of the clock',
    check: 'remedies-work',
    edits: [['core/machine/commands/commands.ts', 'if (!paused) rewindHolder(draft);', '']],
  },
  {
    name: 'a resume repeats the ticks that ran early',
    check: 'once-per-tick',
    edits: [['core/machine/ticks/clock-jump.ts', '  noteEarlyTicks(draft, history);\n', '']],
  },
];

export const HEALTH_FAULTS = FAULTS.map((fault) => ({ theme: 'health', ...fault }));
