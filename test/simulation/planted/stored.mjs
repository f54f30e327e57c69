// Bugs in stored tasks.
export const STORED_FAULTS = [
  {
    name: 'an at stays due after its claim',
    theme: 'stored',
    check: 'once-per-tick',
    edits: [
      [
        'core/machine/stored/stored-task.ts',
        'state.stored = { ...state.stored!, claimed: true, workId: runId };',
        'state.dueTicks = state.lastRun ? undefined : [stored.at];',
      ],
    ],
  },
  {
    name: 'an at that has run is scheduled afresh',
    theme: 'stored',
    check: 'once-per-tick',
    edits: [
      [
        'core/machine/stored/stored-commands.ts',
        "return 'finished';",
        "return (replace(draft, request), 'replaced');",
      ],
    ],
  },
  {
    name: 'an at in the past is dropped',
    theme: 'stored',
    check: 'at-runs',
    edits: [
      [
        'core/machine/stored/stored-commands.ts',
        'claimed: edited?.claimed,',
        'claimed: edited ? edited.claimed : definition.at < draft.now || undefined,',
      ],
    ],
  },
  {
    name: "a handler's catchUp drops ticks in silence",
    theme: 'stored',
    check: 'every-tick-accounted',
    edits: [
      [
        'core/machine/stored/stored-task.ts',
        "admitTicks(draft, state.dueTicks, [], 'missed');",
        'state.dueTicks?.slice(-1);',
      ],
    ],
  },
  {
    name: 'unschedule leaves the task running',
    theme: 'stored',
    check: 'nothing-after-unschedule',
    edits: [
      [
        'core/machine/stored/stored-commands.ts',
        '  dropWork(draft);\n  state.stored = state.declaredAt = undefined;\n',
        '',
      ],
    ],
  },
  {
    name: 'a new input counts as unchanged',
    theme: 'stored',
    check: 'schedule-obeyed',
    edits: [['core/machine/stored/stored-commands.ts', 'isSameJson(before.input, definition.input)', 'true']],
  },
  {
    name: 'a schedule that is sent again acts again',
    theme: 'stored',
    check: 'schedule-obeyed',
    edits: [
      ['core/machine/commands/once.ts', 'if (draft.state.commandIds?.includes(commandId)) return acted;', ''],
    ],
  },
  {
    name: "a handler's own schedule undoes a replacement",
    theme: 'stored',
    check: 'own-schedule-yields',
    edits: [['core/machine/stored/stored-commands.ts', 'changedAt >= token', 'false']],
  },
  {
    name: 'a new schedule keeps the pending retries',
    theme: 'stored',
    check: 'no-retry-of-old-schedule',
    edits: [['core/machine/stored/stored-commands.ts', 'dropRetries(draft, () => true);', '']],
  },
  {
    name: 'a run of the old schedule is retried',
    theme: 'stored',
    check: 'no-retry-of-old-schedule',
    edits: [
      [
        'core/machine/stored/stored-commands.ts',
        'keepsItsTicks ? before?.retiredRunId : isRebooked ? undefined : lastClaimedRun(state)',
        'undefined',
      ],
    ],
  },
  {
    name: 'a retry keeps the input of its first attempt',
    theme: 'stored',
    check: 'runs-as-stored',
    edits: [
      ['core/machine/stored/stored-task.ts', '= grant.holder.input ?? (', '= grant.holder.input ??= ('],
    ],
  },
  {
    name: 'a handler takes a run too many',
    theme: 'stored',
    check: 'max-per-instance',
    edits: [
      [
        'engine/scheduling/handler-queue.ts',
        'this.handler.maxPerInstance - this.slotsTaken',
        'this.handler.maxPerInstance - this.slotsTaken + 1',
      ],
    ],
  },
  {
    name: 'a search keeps the slots for which it found nothing',
    theme: 'stored',
    check: 'free-key-is-claimed',
    edits: [['engine/scheduling/handler-queue.ts', 'this.slotsTaken -= unused;', '']],
  },
  {
    name: 'a row that was passed over is never tried again',
    theme: 'stored',
    check: 'every-tick-accounted',
    edits: [
      [
        'engine/scheduling/handler-queue.ts',
        'if (this.parts.damagedRows.isBackingOff(key)) continue;',
        'continue;',
      ],
    ],
  },
  {
    name: 'a claim on a row that was found due counts although its commit did not land',
    theme: 'stored',
    check: 'one-at-a-time',
    edits: [['engine/store/batch.ts', 'keys.push(...found);', '']],
  },
  {
    name: 'a new input leaves the version as it was',
    theme: 'edits',
    check: 'edit-undoes-nothing',
    edits: [['core/machine/commands/version.ts', 'stored?.changeId', 'stored?.handler']],
  },
  {
    name: 'an ifVersion of null replaces a task',
    theme: 'edits',
    check: 'edit-undoes-nothing',
    edits: [
      ['core/machine/commands/version.ts', "return conflict(key, 'exists already');", 'return undefined;'],
    ],
  },
  {
    name: 'an edit that is sent again conflicts with itself',
    theme: 'edits',
    check: 'edit-undoes-nothing',
    edits: [
      ['core/machine/commands/once.ts', 'if (draft.state.commandIds?.includes(commandId)) return acted;', ''],
    ],
  },
];
