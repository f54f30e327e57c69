// The holder's side of checkpoints. What the store does with them is in `core/machine/work/checkpoints.ts`.
import type { Grant } from '../../core/machine/leases/claim.js';
import { leaseCheckpointId, saveCheckpoint } from '../../core/machine/work/checkpoints.js';
import { fromJson } from '../../core/options/json.js';
import { DAY_MS } from '../../core/options/values.js';
import { isObject } from '../../core/row/damage.js';
import type { Checkpoint } from '../../core/row/entries.js';
import type { Holder } from '../../core/row/task-row.js';
import { shortHash } from '../../core/text.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';

/**
 * The end of a lease deletes the entry that its transactions wrote, unless a frozen one keeps that locked. It then has to
 * expire, but never before some instance has seen the lease's end, however long all of them are down.
 */
const LEASE_ENTRY_KEPT_MS = 365 * DAY_MS;

/** Gives the JSON text of the checkpoint that the grant names, if it was made for this handler, input and count of shards. */
export async function readCheckpoint(runtime: Runtime, grant: Grant): Promise<string | undefined> {
  const { holder, input = holder.input, checkpointId } = grant;
  const entry = await runtime.store.findEntry(['checkpoint'], checkpointId!).catch((error: unknown) => {
    throw runtime.reportStoreError(error);
  });
  return entry?.value.basis === basisOf(holder, input) ? entry.value.json : undefined;
}

/** Writes the checkpoints of one lease. */
export class CheckpointWriter {
  /** One of the run's transactions has been given a checkpoint, and only the store knows whether that was committed. */
  wasInTransaction = false;
  private readonly basis: string;
  private count = 0;
  private hasMoved?: true;

  /** @param inherited The JSON text that the run got as its `lastCheckpoint`. */
  constructor(
    private readonly runtime: Runtime,
    private readonly batcher: Batcher,
    private readonly lease: { key: string; holder: Holder; input?: string },
    private readonly inherited?: string,
  ) {
    this.basis = basisOf(lease.holder, lease.input);
  }

  /** Says whether the store still names the run as the holder. */
  async writeAlone(json: string): Promise<boolean> {
    const { key, holder } = this.lease;
    const checkpoint = this.next(json);
    const reply = await this.batcher.submit({
      key,
      urgent: true,
      step: (draft) => saveCheckpoint(draft, holder.claimId, checkpoint),
    });
    return typeof reply === 'object' && reply.answer;
  }

  writeIn(transaction: unknown, json: string): Promise<void> {
    const { key, holder } = this.lease;
    this.wasInTransaction = true;
    return this.runtime.store.addCheckpoint!(transaction, {
      kind: 'checkpoint',
      id: leaseCheckpointId(holder),
      key,
      sequence: holder.token,
      status: 'running',
      recordedAt: holder.startedAt,
      expiresAt: Math.min(holder.timeoutAt + LEASE_ENTRY_KEPT_MS, Number.MAX_SAFE_INTEGER),
      value: this.next(json),
    });
  }

  private next(json: string): Checkpoint {
    // A job that saves what it was given, and then kills its process, would otherwise be rerun for ever.
    if (json !== this.inherited) this.hasMoved = true;
    return { json, basis: this.basis, number: ++this.count, hasMoved: this.hasMoved };
  }
}

/** The order of an object's keys does not count, as for `schedule`. */
function basisOf({ handler, shard }: Holder, input: string | undefined): string {
  const sorted = (_name: string, value: unknown): unknown =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return shortHash(JSON.stringify({ handler, count: shard?.count, input: fromJson(input) }, sorted));
}
