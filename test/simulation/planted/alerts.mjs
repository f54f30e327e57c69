// Bugs in the stored calls of `onFailure`.
const FAULTS = [
  {
    name: 'a run that is reaped stores no call of onFailure',
    check: 'failure-is-stored',
    edits: [
      [
        'core/machine/leases/end-run.ts',
        'noteFailure(draft, record);',
        "if (record.status !== 'lost') noteFailure(draft, record);",
      ],
    ],
  },
  {
    name: 'only the instance that records a failure calls onFailure',
    check: 'failure-is-heard',
    edits: [['engine/scheduling/scheduler.ts', 'failures.take(now);', ';']],
  },
  {
    name: 'a failure is deleted before its call has ended',
    check: 'failure-is-heard',
    edits: [['engine/failures/stored-failures.ts', 'renewing.start();', 'await this.delete(id);']],
  },
  {
    name: 'a failure of a task that no instance with onFailure has is left alone',
    check: 'failure-is-heard',
    edits: [['engine/failures/stored-failures.ts', 'if (failures.length === 0) return [];', 'return [];']],
  },
  {
    name: 'an instance calls onFailure although another has taken the failure',
    check: 'alert-is-not-repeated',
    edits: [
      [
        'engine/failures/stored-failures.ts',
        '!(await this.extend(failure))',
        '(await this.extend(failure), false)',
      ],
    ],
  },
  {
    name: 'a long call of onFailure is not renewed',
    check: 'alert-is-not-repeated',
    edits: [['engine/failures/stored-failures.ts', 'renewing.start();', '']],
  },
  {
    name: 'a deletion of a failure that the store missed is not tried again',
    check: 'alert-is-not-repeated',
    edits: [['engine/failures/stored-failures.ts', '() => void this.delete(id)', '() => {}']],
  },
  {
    name: 'after an outage an instance repeats its own call of onFailure',
    check: 'alert-is-not-repeated',
    edits: [['engine/failures/stored-failures.ts', 'this.taken.has(id) || ', '']],
  },
  {
    name: "any app hears of another app's failures",
    check: 'own-app-is-alerted',
    edits: [
      ['engine/failures/stored-failures.ts', 'if (others.length === 0) return failures;', 'return failures;'],
    ],
  },
];

export const ALERT_FAULTS = FAULTS.map((fault) => ({ theme: 'alerts', ...fault }));
