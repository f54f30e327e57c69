// An instance of format 1 cannot work beside one of format 2. So the upgrade first makes sure that none is live.
import { setTimeout as sleep } from 'node:timers/promises';
import { leasesOf } from '../core/machine/shards/sharded-run.js';
import { parseObject } from '../core/row/damage.js';
import type { Holder, TaskState } from '../core/row/task-row.js';
import type { UpgradeSettings } from '../core/store/task-store.js';
import { TaskLockError } from '../core/task-lock.error.js';
import { quote, shortHash } from '../core/text.js';
import type { HeldKey } from './progress.js';

const LOOK_EVERY_MS = 500;
const MAX_NAMED = 20;

/** What a store in format 1 has of its instances. */
export interface Signs {
  now: number;
  /** The ids whose heartbeat has not lapsed. */
  liveIds: string[];
  /** At least the rows with a holder. */
  rows: { key: string; json: string }[];
}

export interface OlderInstances {
  names: string[];
  leases: HeldKey[];
}

/**
 * Resolves once no older instance is live, or at once under `force`. It waits, because one that has just stopped
 * without a goodbye looks live for a lease.
 */
export async function awaitOlderInstances(
  look: () => Promise<Signs>,
  settings: UpgradeSettings,
): Promise<void> {
  const { waitMs, force, dryRun } = settings;
  const giveUpAt = performance.now() + waitMs + LOOK_EVERY_MS;
  for (let isFirst = true; ; isFirst = false) {
    const isLast = performance.now() >= giveUpAt;
    const older = findOlder(await look());
    if (!older) return;
    if (force || dryRun) return reportCutOff(older, settings);
    if (isLast) throw refuseBeside(older);
    if (isFirst)
      settings.log(
        `Waiting up to ${Math.ceil(waitMs / 1000)} s for an older release to stop. ${describe(older)}`,
      );
    await sleep(LOOK_EVERY_MS);
  }
}

export function findOlder({ now, liveIds, rows }: Signs): OlderInstances | undefined {
  const leases = rows.flatMap(({ key, json }) => {
    const live = leasesIn(json).filter(({ leaseUntil }) => leaseUntil > now);
    return live.length > 0 ? [{ key, timeoutAt: live[0]!.timeoutAt }] : [];
  });
  const names = namesOf(liveIds);
  return names.length + leases.length > 0 ? { names, leases } : undefined;
}

export function refuseBeside(older: OlderInstances): TaskLockError {
  return new TaskLockError(
    'BAD_SCHEMA',
    `The tasks are kept in format 1, and an older release of nestjs-task-lock is still using them. ${describe(older)} ` +
      'Nothing has been changed. Stop the older instances and start again, or cut them off with ' +
      '`npx nestjs-task-lock migrate --url <database> --force`.',
  );
}

function reportCutOff(older: OlderInstances, settings: UpgradeSettings): void {
  const { force, dryRun } = settings;
  const verb = !dryRun
    ? 'Cutting off'
    : force
      ? 'This would cut off'
      : 'Without --force, this would wait and then fail for';
  settings.log(`${verb} an older release. ${describe(older)}`);
  for (const { key, timeoutAt } of force && dryRun ? older.leases : [])
    settings.log(`The key ${quote(key)} would stay taken until ${new Date(timeoutAt).toISOString()}.`);
}

function describe({ names, leases }: OlderInstances): string {
  const list = (what: string, texts: string[]): string[] => {
    const more = texts.length > MAX_NAMED ? ` and ${texts.length - MAX_NAMED} more` : '';
    return texts.length > 0
      ? [
          `${what}: ${texts
            .slice(0, MAX_NAMED)
            .map((it) => quote(it))
            .join(', ')}${more}.`,
        ]
      : [];
  };
  return [
    ...list('Live instances', names),
    ...list(
      'Keys that a run holds',
      leases.map(({ key }) => key),
    ),
  ].join(' ');
}

/** The whole of a sharded run is never renewed, so only its shards show that someone is live. */
function leasesIn(json: string): Holder[] {
  try {
    const leases = leasesOf(parseObject<TaskState>(json) ?? {});
    return leases.filter((lease) => !('trueOrigin' in lease) && Math.abs(lease.timeoutAt) <= 8.64e15);
  } catch {
    // No release renews a damaged row.
    return [];
  }
}

/** Beside its boot id, an instance kept `hash/handler` alive, and its name in base64 as numbered pieces after `hash#`. */
function namesOf(ids: string[]): string[] {
  return ids
    .filter((id) => !/[/#]/.test(id))
    .map((bootId) => {
      const mark = `${shortHash(bootId)}#`;
      const pieces = ids.filter((id) => id.startsWith(mark)).sort();
      const label = Buffer.from(
        pieces.map((id) => id.slice(mark.length + 1)).join(''),
        'base64url',
      ).toString();
      return parseObject<{ name?: string }>(label)?.name ?? bootId;
    })
    .sort();
}
