import type { Notice } from '../../core/machine/draft.js';
import { changesKey } from '../../core/row/entries.js';
import type { EntryRange } from '../../core/store/task-store.js';
import { Loop } from '../runtime/loop.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Outage } from '../store/outage.js';
import type { Owners } from '../store/owners.js';
import type { RowAudit } from './row-audit.js';
import type { Tidier } from './tidier.js';

const DELETE_BATCH = 1000;
const GROUPS_PER_BATCH = 200;
/** Edits in SQL are promised to take effect within ten seconds. */
const FIND_EDITS_EVERY_MS = 8000;
const AUDIT_EVERY_MS = 15_000;
const SWEEP_EVERY_MS = 60_000;
const HOUR_MS = 3_600_000;

type Trim = Extract<Notice, { type: 'trim' }>;

/** The slow chores: looking for what was done to the store by hand, and deleting what is old in bounded batches. */
export class Housekeeper {
  private readonly chores: Loop[];
  /** These loops run their first round at boot. Otherwise an app that restarts often would never delete anything. */
  private readonly deletions: Loop[];
  private readonly toTrim = new Map<string, Trim>();
  private trimming?: Promise<void>;
  private stopped = false;

  constructor(
    private readonly runtime: Runtime,
    { tidier, audit, outage, owners }: { tidier: Tidier; audit: RowAudit; outage: Outage; owners: Owners },
  ) {
    const { store, settings } = runtime;
    this.chores = [
      new Loop(runtime, FIND_EDITS_EVERY_MS, async () =>
        (await store.findEdited()).forEach((key) => tidier.tidy(key)),
      ),
      new Loop(runtime, AUDIT_EVERY_MS, () => audit.round()),
      new Loop(runtime, SWEEP_EVERY_MS, async () => tidier.markBacklogs(await owners.list('stored'))),
      new Loop(runtime, settings.pollMs, () => outage.review()),
    ];
    this.deletions = [
      // An instance that was killed could not remove its own heartbeat.
      new Loop(runtime, SWEEP_EVERY_MS, () => store.leave()),
      new Loop(runtime, Math.min(HOUR_MS, Math.max(1000, settings.keepMs / 10)), async () => {
        await this.inBatches(() => store.pruneEntries(DELETE_BATCH));
        if (!this.stopped) await this.pruneGroups();
      }),
    ];
  }

  start(): void {
    for (const chore of this.chores) chore.start();
    for (const chore of this.deletions) chore.start(0);
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all([...[...this.chores, ...this.deletions].map((loop) => loop.stop()), this.trimming]);
  }

  trimSoon(key: string, trim: Trim): void {
    this.toTrim.set(key, trim);
    this.trimming ??= this.trimQueued().finally(() => (this.trimming = undefined));
  }

  /** Deletes the key's runs with their shards and logs: all, or those before this sequence. */
  async deleteRuns(key: string, before?: number): Promise<void> {
    // The runs go last, so that they still show what is left to delete if this stops halfway.
    for (const kind of ['log', 'shard', 'run'] as const) await this.deleteAll({ kind, key, before });
  }

  private async trimQueued(): Promise<void> {
    for (const [key, trim] of this.toTrim) {
      if (this.stopped) return;
      this.toTrim.delete(key);
      await this.trim(key, trim).catch((error: unknown) => this.runtime.reportStoreError(error));
    }
  }

  /** Later records do not count. If this instance was held up, another app may have written them under a higher limit. */
  private async trim(key: string, { keep, upTo }: Trim): Promise<void> {
    const firstKept = async (range: EntryRange): Promise<number | undefined> => {
      const page = { ...range, before: upTo + 1, offset: keep - 1, limit: 2 };
      const [last, surplus] = await this.runtime.store.readEntries(page);
      return surplus && last!.sequence;
    };
    const firstRun = await firstKept({ kind: 'run', key });
    if (firstRun !== undefined) await this.deleteRuns(key, firstRun);
    const changes = { kind: 'change', key: changesKey(key), isRoutine: true } as const;
    const firstChange = await firstKept(changes);
    if (firstChange !== undefined) await this.deleteAll({ ...changes, before: firstChange });
  }

  private pruneGroups(): Promise<void> {
    let after: string | undefined;
    return this.inBatches(
      async () => (after = await this.runtime.store.pruneGroups(GROUPS_PER_BATCH, after)) !== undefined,
    );
  }

  private deleteAll(range: EntryRange): Promise<void> {
    return this.inBatches(
      async () => (await this.runtime.store.deleteEntries(range, DELETE_BATCH)) === DELETE_BATCH,
    );
  }

  /** @param deleteSome Says whether there may be more. */
  private async inBatches(deleteSome: () => Promise<boolean>): Promise<void> {
    while ((await deleteSome()) && !this.stopped) {
      // SQLite and the memory store answer without a turn of the event loop, so this loop would keep renewals from
      // running.
      await new Promise((resolve) => setImmediate(resolve));
    }
  }
}
