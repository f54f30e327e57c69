// Bugs in `enqueue` and `inTransaction`.
export const INBOX_FAULTS = [
  {
    name: 'a change goes on although it is behind the inbox',
    theme: 'inbox',
    check: 'commit-is-seen',
    edits: [
      ['core/machine/transition.ts', 'const isBehind = inbox?.hasMore &&', 'const isBehind = false &&'],
    ],
  },
  {
    name: 'only the poll gets entries applied',
    theme: 'inbox',
    check: 'commit-is-seen',
    edits: [
      [
        'core/machine/transition.ts',
        'const { inbox } = row;',
        "const inbox = steps.some((step) => 'liveness' in step) ? row.inbox : undefined;",
      ],
    ],
  },
  {
    name: 'an entry stays in the inbox after its commit',
    theme: 'inbox',
    check: 'commit-applied-once',
    edits: [
      [
        'stores/compare-and-set/layout.ts',
        'entryWrites(write.entries, write.taken)',
        'entryWrites(write.entries)',
      ],
    ],
  },
  {
    name: 'the poll passes the inbox over',
    theme: 'inbox',
    check: 'commit-applied-once',
    edits: [['engine/store/inbox.ts', 'if (hasEntries) this.applyAll();', 'if (hasEntries) return;']],
  },
  {
    name: 'entries are applied newest first',
    theme: 'inbox',
    check: 'commit-obeyed',
    edits: [['core/machine/stored/take-inbox.ts', 'of entries)', 'of entries.toReversed())']],
  },
  {
    name: 'get shows the row without its entries',
    theme: 'inbox',
    check: 'get-sees-commit',
    edits: [['engine/store/inbox.ts', 'if (entries.length === 0) return found;', 'return found;']],
  },
  {
    name: "an entry forgets that it is its run's own",
    theme: 'inbox',
    check: 'own-schedule-yields',
    edits: [['core/machine/stored/take-inbox.ts', 'changeId: id, ownToken,', 'changeId: id,']],
  },
  {
    name: 'enqueue replaces a task',
    theme: 'inbox',
    check: 'enqueue-replaces-nothing',
    edits: [['core/machine/stored/stored-calls.ts', "if (draft.state.stored) return 'unchanged';", '']],
  },
];
