import { resolveEngineSettings } from '../engine/runtime/settings.js';
import { systemClock } from '../engine/runtime/system-clock.js';
import { DryRunDone } from '../migration/progress.js';
import { type StoreAddress, withStore } from './open-store.js';
import { print } from './print.js';

export interface MigrateOptions extends StoreAddress {
  force?: boolean;
  dryRun?: boolean;
  keepDays?: string;
}

/** A store upgrades its data as it connects, so this only connects as an app's boot would. */
export async function migrate({
  force,
  dryRun,
  keepDays = '3650',
  ...address
}: MigrateOptions): Promise<void> {
  // The app's own `keepDays` is unknown here, and too long a time loses nothing.
  const { keepMs, leaseMs, deadlineMs } = resolveEngineSettings({
    history: { keepDays: keepDays },
  });
  let hasConverted = false;
  const log = (message: string): void => {
    hasConverted = true;
    print(message);
  };
  const upgrade = { keepMs, waitMs: leaseMs, force, dryRun, log };
  const warn = (message: string): void => print(message, process.stderr);
  try {
    await withStore(address, async (store) => {
      const connection = await store.connect({ deadlineMs, clock: systemClock, warn, upgrade });
      await connection.close();
    });
    if (hasConverted) return;
    // A wrong prefix or database has just been set up as a new store, and would otherwise look like a success.
    print(
      'There was nothing in format 1 to convert, and the store is ready for this release. If you expected tasks of ' +
        'an older release here, check the URL and --prefix.',
    );
  } catch (error) {
    if (!(error instanceof DryRunDone)) throw error;
    print(error.message);
  }
}
