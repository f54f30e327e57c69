// Bugs in the lock, the ticks, deploys and commands.
export const LOCK_FAULTS = [
  {
    name: 'a direct call ignores the holder',
    check: 'one-at-a-time',
    edits: [
      ['core/machine/leases/claim.ts', 'if (isHeld(draft) || isHeldByForeigner', 'if (isHeldByForeigner'],
    ],
  },
  {
    name: 'a claimed tick stays due',
    check: 'once-per-tick',
    edits: [['core/machine/work/pending-work.ts', 'state.dueTicks!.slice(1)', 'state.dueTicks']],
  },
  {
    name: 'a trigger that is sent again acts again',
    theme: 'waiting',
    check: 'once-per-tick',
    edits: [
      ['core/machine/commands/once.ts', 'if (draft.state.commandIds?.includes(commandId)) return acted;', ''],
    ],
  },
  {
    name: 'a late success keeps its retry',
    theme: 'lateSuccesses',
    check: 'once-per-tick',
    edits: [['core/machine/leases/end-run.ts', '(retry) => !isAt(workId)(retry)', '() => true']],
  },
  {
    name: 'a lease lasts for the whole timeout',
    check: 'dead-holder-freed',
    edits: [['core/machine/leases/claim.ts', 'Math.min(now + leaseMs, timeoutAt)', 'timeoutAt']],
  },
  {
    name: 'nobody wakes for an expired lease',
    check: 'index-hides-nothing',
    edits: [['core/machine/settle.ts', '...leasesOf(draft.state).map(({ leaseUntil }) => leaseUntil),', '']],
  },
  {
    name: 'the holder counts its lease from the reply',
    check: 'stale-holder-told',
    edits: [['engine/run/lease.ts', 'expiresAt = sentAt +', 'expiresAt = this.runtime.clock.monotonic() +']],
  },
  {
    name: 'the holder leaves no margin for a slow clock',
    check: 'stale-holder-told',
    edits: [['engine/run/lease.ts', ' - marginMs;', ';']],
  },
  {
    name: 'the signal trusts the timers after a freeze',
    check: 'stale-holder-told',
    edits: [['engine/run/run.ts', 'this.mayKnow = true;\n    this.guard.check();', 'this.mayKnow = true;']],
  },
  {
    name: "a stale release frees another run's key",
    check: 'never-freed-early',
    edits: [
      [
        'core/machine/leases/lease.ts',
        'const held = findLease(state, granted.claimId);\n  const record = releasedRecord',
        'const held = state.holder;\n  const record = releasedRecord',
      ],
    ],
  },
  {
    name: 'transactions are not fenced',
    check: 'stale-holder-fenced',
    edits: [
      ['core/row/fences.ts', ': [[key, token]]', ': []'],
      ['core/row/fences.ts', '(lease) => lease.fenced', '() => false'],
    ],
  },
  {
    name: 'run.fenced succeeds though its work hid that the key is lost',
    check: 'fenced-success-is-true',
    edits: [['engine/run/fence-calls.ts', 'if (this.refusal) throw this.refusal;', '']],
  },
  {
    name: 'run.fenced succeeds though its work hid an outage',
    check: 'fenced-success-is-true',
    edits: [['engine/run/fence-calls.ts', 'if (this.failure) throw this.failure.error;', '']],
  },
  {
    name: 'tokens start over with a deleted row',
    check: 'tokens-grow',
    edits: [['core/machine/draft.ts', 'this.now * 1000', '0']],
  },
  {
    name: 'a claim that is answered too late is run',
    check: 'no-run-without-lock',
    edits: [['engine/run/runner.ts', 'lease.isHeld && !active.interruption', '!active.interruption']],
  },
  {
    name: 'a due tick gives way to a newer one in silence',
    check: 'every-tick-accounted',
    edits: [['core/machine/ticks/catch-up.ts', 'skipTicks(draft, waiting?.filter(isSkipped), reason);', '']],
  },
  {
    name: 'an overlap is put down to a pause',
    check: 'true-history',
    edits: [
      [
        'core/machine/ticks/catch-up.ts',
        "waitsToGoOn(state) ? 'overlap' : 'missed'",
        "waitsToGoOn(state) ? 'paused' : 'missed'",
      ],
    ],
  },
  {
    name: 'minHoldMs ends with the run',
    check: 'min-hold',
    edits: [['core/machine/leases/end-run.ts', 'state.minHoldUntil = lease.minHoldUntil;', '']],
  },
  {
    name: 'a lease is renewed only once',
    check: 'healthy-holder-unharmed',
    edits: [['engine/run/lease.ts', 'this.renewing = false;', '']],
  },
  {
    name: 'a claim that is not granted keeps its slot',
    check: 'ticks-resume',
    edits: [['engine/scheduling/claimer.ts', 'closeClaim();\n    freeSlot();', 'closeClaim();']],
  },
  {
    name: 'the last instance to boot sets the schedule',
    check: 'deploy-stands',
    edits: [['core/machine/ticks/declare.ts', 'backers.length > 0', 'false']],
  },
  {
    name: 'an instance that was struck off stays off',
    check: 'deploy-completes',
    edits: [['engine/scheduling/membership.ts', 'wasLive ? this.disputes : this.tasks', 'this.disputes']],
  },
  {
    name: "a deploy drops the operator's override",
    check: 'commands-obeyed',
    edits: [
      [
        'core/machine/ticks/declare.ts',
        'state.declaredAt ??= now;',
        'state.declaredAt ??= now; state.override = undefined;',
      ],
    ],
  },
  {
    name: 'a request is forgotten when its row stays locked',
    check: 'true-answers',
    edits: [
      [
        'engine/store/request-queue.ts',
        'else entry.reject(this.runtime.reportStoreError(stayedLocked(this.runtime, entry.key)));',
        '',
      ],
    ],
  },
  {
    name: 'close leaves its timers',
    check: 'clean-exit',
    edits: [['engine/runtime/runtime.ts', 'for (const cancel of this.timers) cancel();', '']],
  },
  {
    name: 'a failed renewal is not caught',
    check: 'no-exception',
    edits: [['engine/run/lease.ts', 'this.extend(false)\n      .catch(() => {})', 'this.extend(false)']],
  },
];
