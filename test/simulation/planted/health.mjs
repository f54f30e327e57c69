// Bugs by which a task stops in silence, `health()` gives a false cause, or a remedy fails or does harm.
const FAULTS = [
  {
    name: 'health only reads, so a read-only store looks well',
    searchFrom: 36,
    check: 'nothing-silent',
    edits: [['engine/control/health.ts', 'await outage.probe();', '']],
  },
  {
    name: 'health does not try to write the history',
    searchFrom: 147,
    check: 'nothing-silent',
    edits: [['engine/store/outage.ts', 'settings.maxRecordsPerTask !== undefined', 'false']],
  },
  {
    name: 'health leaves out a damaged row',
    searchFrom: 7,
    check: 'nothing-silent',
    edits: [
      ['engine/control/task-reader.ts', "[{ code: 'DAMAGED_ROW', key, message }]", '[]'],
      ['engine/control/health.ts', "this.add({ code: 'DAMAGED_ROW', key, message });", ';'],
    ],
  },
  {
    name: 'health leaves out a schedule that is ahead of the clock',
    searchFrom: 17,
    check: 'nothing-silent',
    edits: [['core/views/problems.ts', '!controls.paused && isAheadOfClock(draft)', 'false']],
  },
  {
    name: 'health leaves out a task that has no instance',
    searchFrom: 76,
    check: 'nothing-silent',
    edits: [['core/views/problems.ts', '!liveness ||', 'true ||']],
  },
  {
    name: 'health leaves out a task that is overdue',
    searchFrom: 266,
    check: 'nothing-silent',
    edits: [['core/views/problems.ts', 'if (!overdue) return undefined;', 'return undefined;']],
  },
  {
    name: 'the silence after an outage is put down to the instances',
    searchFrom: 36,
    check: 'health-is-true',
    edits: [
      ['engine/scheduling/heartbeat.ts', 'this.lapsedAt = this.time();', ';'],
      ['engine/scheduling/heartbeat.ts', 'this.outageAt = this.time();', ''],
      ['engine/scheduling/heartbeat.ts', 'this.isBeating && !isListed', 'false'],
    ],
  },
  {
    name: 'health does not look for a lock on the row',
    searchFrom: 117,
    check: 'nothing-silent',
    edits: [['engine/control/health.ts', 'report.blameLock(key);', ';']],
  },
  {
    name: 'a pause counts as overdue',
    searchFrom: 67,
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
    searchFrom: 136,
    check: 'health-is-true',
    edits: [['core/machine/settle.ts', "gap?.reason === 'missed' && !holder", 'gap']],
  },
  {
    name: 'the list hides the ticks that are skipped under a run',
    searchFrom: 57,
    check: 'skips-are-shown',
    edits: [['core/views/task-views.ts', 'skippedTicks: gap?.reason &&', 'skippedTicks: undefined &&']],
  },
  {
    name: 'a stuck job keeps its slot after its timeout',
    searchFrom: 127,
    check: 'free-key-is-claimed',
    edits: [['engine/scheduling/claimer.ts', 'onLeaseOver: freeSlot,', '']],
  },
  {
    name: 'any request repairs a damaged row',
    searchFrom: 7,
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
    searchFrom: 287,
    check: 'remedies-work',
    edits: [['core/machine/commands/repair.ts', 'draft.state = {', 'draft.state = { ...row.state,']],
  },
  {
    name: 'a repair frees the key under a run',
    searchFrom: 227,
    check: 'one-at-a-time',
    edits: [['core/machine/commands/repair.ts', "intact === 'was-free' ?", 'true ?']],
  },
  {
    name: 'a repair takes its tokens from the clock alone',
    searchFrom: 77,
    check: 'tokens-grow',
    edits: [['core/machine/commands/repair.ts', 'history.records[0]?.sequence', '0']],
  },
  {
    name: 'a run that makes up for a missed tick leaves the task overdue',
    searchFrom: 36,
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
    searchFrom: 7,
    check: 'remedies-work',
    edits: [['engine/control/control.ts', 'if (history) rewind(draft, history);', '']],
  },
  {
    name: 'a resume leaves a lease ahead of the clock',
    searchFrom: 16,
    check: 'remedies-work',
    edits: [['core/machine/commands/commands.ts', 'if (!paused) rewindHolder(draft);', '']],
  },
  {
    name: 'a resume repeats the ticks that ran early',
    searchFrom: 66,
    check: 'once-per-tick',
    edits: [['core/machine/ticks/clock-jump.ts', '  noteEarlyTicks(draft, history);\n', '']],
  },
];

export const HEALTH_FAULTS = FAULTS.map((fault) => ({ theme: 'health', ...fault }));
