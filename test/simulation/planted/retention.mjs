// Bugs by which one app deletes what another on the store would keep, or nothing is deleted.
const FAULTS = [
  {
    name: 'a record expires as its writer wants, whoever ran it',
    check: 'history-is-kept',
    edits: [['core/machine/retention.ts', 'row.state.retention?.keepMs ?? 0', '0']],
  },
  {
    name: "a late report expires as the key's next app wants",
    check: 'history-is-kept',
    edits: [
      [
        'core/machine/retention.ts',
        'row.state.retention?.keepMs ?? 0, actor.keepMs',
        'row.state.retention?.keepMs ?? 0',
      ],
    ],
  },
  {
    name: "a declaration shortens the life of another app's run",
    check: 'history-is-kept',
    edits: [['core/machine/retention.ts', 'isGuest || state.holder', 'isGuest']],
  },
  {
    name: 'an app without the task trims its history',
    check: 'history-is-kept',
    edits: [['core/machine/draft.ts', 'state.retention?.maxRuns ?? actor.maxRuns', 'actor.maxRuns']],
  },
  {
    name: 'a lower maxPerTask takes effect at once',
    check: 'history-is-kept',
    edits: [['core/machine/retention.ts', 'if (now < lowerFrom)', 'if (false)']],
  },
  {
    name: 'expired entries are never deleted',
    check: 'history-expires',
    edits: [
      ['engine/scheduling/housekeeper.ts', 'store.pruneEntries(DELETE_BATCH)', 'Promise.resolve(false)'],
    ],
  },
  {
    name: "a direct call from another app lowers a task's retention",
    check: 'history-is-kept',
    edits: [
      [
        'core/machine/leases/claim.ts',
        "adoptRetention(draft, work.origin === 'call' &&",
        'adoptRetention(draft, false &&',
      ],
    ],
  },
];

export const RETENTION_FAULTS = FAULTS.map((fault) => ({ theme: 'retention', ...fault }));
