export default async function globalTeardown() {
  const { started, skips } = globalThis.sharedServers;
  await Promise.all(started.map((server) => server.dispose()));
  // Last, so that it stands under jest's summary.
  if (skips) console.warn(`\n${skips}\n`);
}
