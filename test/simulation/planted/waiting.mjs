// Bugs in `triggerAndWait` and `waitMs`.
export const WAITING_FAULTS = [
  {
    name: 'triggerAndWait does not wait for a retry',
    theme: 'waiting',
    check: 'wait-gives-last-attempt',
    edits: [['core/views/attempts.ts', '[holder, ...retries].some', '[holder].some']],
  },
  {
    name: 'triggerAndWait gives the first attempt',
    theme: 'waiting',
    check: 'wait-gives-last-attempt',
    edits: [
      [
        'core/views/attempts.ts',
        'attempts.findLast((record) => record.id ===',
        'attempts.find((record) => record.id ===',
      ],
    ],
  },
  {
    name: 'a waiter that has seen the key free takes it, held or not',
    theme: 'waiting',
    check: 'one-at-a-time',
    edits: [
      [
        'engine/engine.ts',
        'waitUntil))) return result;',
        'waitUntil))) return result;\n      terms = { ...terms, sawItFree: this.runtime.clock.monotonic() < waitUntil };',
      ],
      [
        'core/machine/leases/claim.ts',
        'if (isHeld(draft) || isHeldByForeigner',
        'if ((isHeld(draft) && !terms.sawItFree) || isHeldByForeigner',
      ],
    ],
  },
  {
    name: 'a waiter that loses the race gives up',
    theme: 'waiting',
    check: 'waiter-gets-its-time',
    edits: [
      [
        'engine/engine.ts',
        'waitUntil))) return result;',
        'waitUntil))) return result;\n      return this.callOnce(key, job, terms, openEnded);',
      ],
    ],
  },
  {
    name: "a waiter misses another instance's release",
    theme: 'waiting',
    check: 'waiter-gets-its-time',
    edits: [['engine/store/row-watch.ts', 'for (const key of this.watchers.keys()) this.lookAt(key);', '']],
  },
];
