// Bugs in reruns, the retry errors, `retry`, and triggers that join failed work.
const WORK = 'core/machine/work';

export const SECOND_CHANCE_FAULTS = [
  {
    name: 'a lost one-time task is not rerun by default',
    theme: 'oneTime',
    check: 'cut-off-work-is-rerun',
    edits: [[`${WORK}/next-attempt.ts`, 'stored?.at !== undefined', 'false']],
  },
  {
    name: 'an interrupted run is not rerun',
    theme: 'oneTime',
    check: 'cut-off-work-is-rerun',
    edits: [
      [`${WORK}/next-attempt.ts`, 'return { attempt, delayMs: 0, losses: before };', 'return undefined;'],
    ],
  },
  {
    name: 'reruns end at the fourth loss',
    theme: 'oneTime',
    check: 'cut-off-work-is-rerun',
    edits: [[`${WORK}/next-attempt.ts`, 'MAX_LOSSES = 5', 'MAX_LOSSES = 4']],
  },
  {
    name: 'reruns end at the sixth loss',
    theme: 'oneTime',
    check: 'reruns-end',
    edits: [[`${WORK}/next-attempt.ts`, 'MAX_LOSSES = 5', 'MAX_LOSSES = 6']],
  },
  {
    name: "a shard's reruns never end",
    theme: 'shardRetries',
    check: 'reruns-end',
    edits: [['core/machine/shards/claim-shard.ts', 'losses: retry?.losses,', '']],
  },
  {
    name: 'an instance reruns several suspects at once',
    theme: 'oneTime',
    check: 'suspects-run-alone',
    edits: [['engine/scheduling/rerun-gate.ts', 'losses < SUSPECT_LOSSES', 'true']],
  },
  {
    name: 'the fifth loss is not reported',
    theme: 'oneTime',
    check: 'failure-is-stored',
    edits: [
      [
        'core/machine/leases/end-run.ts',
        'noteFailure(draft, record);',
        'if (!lease.losses) noteFailure(draft, record);',
      ],
    ],
  },
  {
    name: 'a retry that was asked for and then dropped reports its failure again',
    theme: 'oneTime',
    check: 'failure-is-stored',
    edits: [[`${WORK}/failures.ts`, 'if (!retry.asked) ', '']],
  },
  {
    name: 'a one-time task that has failed is forgotten',
    theme: 'oneTime',
    check: 'one-time-task-ends',
    edits: [['core/machine/settle.ts', '|| isKept ', '']],
  },
  {
    name: 'a one-time task that has failed counts as succeeded',
    theme: 'oneTime',
    check: 'one-time-task-ends',
    edits: [['core/machine/stored/one-time.ts', "? 'cancelled' : 'failed'", "? 'cancelled' : 'succeeded'"]],
  },
  {
    name: 'a success whose release failed is not sent again',
    theme: 'oneTime',
    check: 'one-time-task-ends',
    edits: [['engine/run/runner.ts', "holder.origin !== 'call' ? Infinity", "holder.origin !== 'call' ? 0"]],
  },
  {
    name: 'a success leaves the trigger that had joined its work',
    theme: 'retries',
    check: 'nothing-after-success',
    edits: [
      ['core/machine/leases/end-run.ts', 'if (isAt(workId)(state.trigger)) withdrawTrigger(draft);', ''],
    ],
  },
  {
    name: "a trigger's success leaves the retry of the work that it joined",
    theme: 'retries',
    check: 'nothing-after-success',
    edits: [['core/machine/leases/end-run.ts', 'isLate || workId !== lease.runId', 'isLate']],
  },
  {
    name: 'a cancelled run that is lost is rerun',
    theme: 'oneTime',
    check: 'cancelled-stays-cancelled',
    edits: [
      [`${WORK}/next-attempt.ts`, "holder.cancel || status === 'succeeded'", "status === 'succeeded'"],
      ['core/machine/records.ts', "holder.cancel ? 'cancelled' : ", ''],
    ],
  },
  {
    name: 'a cancel leaves the rerun that waits',
    theme: 'oneTime',
    check: 'cancelled-stays-cancelled',
    edits: [
      [
        'core/machine/commands/commands.ts',
        'cancelRetries(draft, () => true);',
        'cancelRetries(draft, ({ losses }) => !losses);',
      ],
    ],
  },
  {
    name: 'a run that is lost after unschedule is rerun',
    theme: 'oneTime',
    check: 'nothing-after-unschedule',
    edits: [
      [
        'core/machine/stored/stored-commands.ts',
        '  dropWork(draft);\n  state.stored = state.declaredAt = undefined;\n',
        '  if (!state.holder) {\n    dropWork(draft);\n    state.stored = state.declaredAt = undefined;\n  }\n',
      ],
    ],
  },
  {
    name: 'a NonRetryableError is retried',
    theme: 'retries',
    check: 'retry-errors-obeyed',
    edits: [
      [
        `${WORK}/next-attempt.ts`,
        "|| advice === 'never') return undefined;",
        ") return undefined;\n  if (advice === 'never') advice = undefined;",
      ],
    ],
  },
  {
    name: "a shard's NonRetryableError is ignored once its lease is over",
    theme: 'shardRetries',
    check: 'retry-errors-obeyed',
    edits: [
      [
        'core/machine/leases/lease.ts',
        'else reconsider(draft, granted, record, outcome.advice);',
        'else if (!granted.shard) reconsider(draft, granted, record, outcome.advice);',
      ],
    ],
  },
  {
    name: 'a RetryAfterError gets the usual delay',
    theme: 'retries',
    check: 'retry-errors-obeyed',
    edits: [[`${WORK}/next-attempt.ts`, 'advice ?? Math.min(', 'Math.min(']],
  },
  {
    name: 'a retry that was asked for waits during a pause',
    theme: 'retries',
    check: 'retry-obeyed',
    edits: [['core/machine/work/pending-work.ts', ' || each.asked', '']],
  },
  {
    name: 'retry refuses work that only the history knows',
    theme: 'retries',
    check: 'retry-obeyed',
    edits: [['engine/control/retries.ts', 'return found !== undefined &&', 'return false &&']],
  },
  {
    name: "a trigger's retry starts during a pause",
    theme: 'retries',
    check: 'commands-obeyed',
    edits: [['core/machine/work/pending-work.ts', 'each === trigger ||', "each.origin === 'trigger' ||"]],
  },
  {
    name: 'a trigger does not join a one-time task that has failed',
    theme: 'oneTime',
    check: 'trigger-joins-failed-work',
    edits: [[`${WORK}/trigger-and-retry.ts`, 'workIdOf(work) === stored?.workId', 'false']],
  },
  {
    name: 'a trigger with its own input joins failed work',
    theme: 'oneTime',
    check: 'trigger-joins-failed-work',
    edits: [[`${WORK}/trigger-and-retry.ts`, 'if (input !== undefined) return false;', '']],
  },
  {
    name: 'retry runs every shard again',
    theme: 'shardRetries',
    check: 'shard-runs-once',
    edits: [[`${WORK}/trigger-and-retry.ts`, '{ ...asked, chosen: chosenOf(asked) }', 'asked']],
  },
  {
    name: 'chosen shards start the follower although others are left',
    theme: 'shardRetries',
    check: 'follower-waits-for-all-shards',
    edits: [
      [
        'core/machine/shards/end-sharded-run.ts',
        '!record.shardsToDo && !toDo?.isPartial',
        '!toDo?.isPartial',
      ],
    ],
  },
  {
    name: 'shards that complete a run start no follower',
    theme: 'shardRetries',
    check: 'every-success-accounted',
    edits: [['core/machine/shards/end-sharded-run.ts', '!record.shardsToDo && !toDo?.isPartial', '!toDo']],
  },
  {
    name: 'getShards leaves out the earlier runs of the work',
    theme: 'shardRetries',
    check: 'follower-waits-for-all-shards',
    edits: [['engine/control/record-reader.ts', 'hasOtherAttempts ? await', 'false ? await']],
  },
];
