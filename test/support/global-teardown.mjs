import { rmSync } from 'node:fs';

export default async function globalTeardown() {
  const { started, skips } = globalThis.sharedServers;
  await Promise.all(started.map((server) => server.dispose()));
  rmSync(process.env.TASK_LOCK_TEST_RUN_FOLDER, { recursive: true, force: true });
  // Last, so that it stands under jest's summary.
  if (skips) console.warn(`\n${skips}\n`);
}
