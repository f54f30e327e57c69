// Bugs in checkpoints and `run.stopping`.
const MACHINE = 'core/machine/work/checkpoints.ts';

const fault = (name, check, edit) => ({
  name,
  theme: 'checkpoints',
  check,
  edits: [edit],
});

export const CHECKPOINT_FAULTS = [
  fault('a takeover does not read what the dead holder committed', 'goes-on-from-checkpoint', [
    'core/machine/leases/lease.ts',
    '  takeOverCheckpoint(draft, lease);',
    '',
  ]),
  fault("a release does not read what the run's transactions committed", 'goes-on-from-checkpoint', [
    'core/machine/leases/lease.ts',
    'held && outcome.mayHaveCheckpoint',
    'false',
  ]),
  fault("an earlier checkpoint replaces the run's later one", 'goes-on-from-checkpoint', [
    MACHINE,
    'before.number >= number',
    'false',
  ]),
  fault('a checkpoint reaches an attempt with another input', 'goes-on-from-checkpoint', [
    'engine/run/run-checkpoints.ts',
    'input: fromJson(input)',
    'input: 0',
  ]),
  fault('shards share one entry', 'goes-on-from-checkpoint', [MACHINE, "shard ?? ''", "''"]),
  fault('a failure for good forgets the checkpoint', 'goes-on-from-checkpoint', [
    MACHINE,
    'note.isDone ||',
    'note.isDone || !isOpen(state, workId) ||',
  ]),
  fault("a stale holder's checkpoint goes under its successor's lease", 'only-the-holder-checkpoints', [
    MACHINE,
    'findLease(draft.state, claimId)',
    'findLease(draft.state, claimId) ?? leasesOf(draft.state).at(-1)',
  ]),
  fault('work with a checkpoint is not rerun', 'cut-off-work-is-rerun', [
    'core/machine/work/next-attempt.ts',
    '|| checkpointOf(state, holder)',
    '',
  ]),
  fault('a shard with a checkpoint is not rerun', 'shard-goes-on', [
    'core/machine/work/next-attempt.ts',
    'checkpointOf(state, holder)',
    '(!holder.shard && checkpointOf(state, holder))',
  ]),
  fault('a newer tick drops work with a checkpoint', 'cut-off-work-is-rerun', [
    'core/machine/ticks/catch-up.ts',
    '&& !hasCheckpoint(state, retry)',
    '',
  ]),
  fault('a success keeps its checkpoint', 'success-deletes-checkpoint', [
    'core/machine/leases/end-run.ts',
    'finishCheckpoints(state, workId);',
    '',
  ]),
  fault('a job that stopped at a shutdown counts as a success', 'half-done-is-no-success', [
    'engine/run/run.ts',
    '(this.reason ?? this.stoppingReason)',
    'this.reason',
  ]),
  fault('stopping waits for the shutdownTimeoutMs', 'half-done-is-no-success', [
    'engine/run/active-runs.ts',
    'run?.beginStopping(this.stopping)',
    'void run',
  ]),
];
