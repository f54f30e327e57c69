// Starts the servers that all test files share, and passes their addresses on in the environment.
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findProgram, HOW_TO_GET, startRedisCluster, startServer } from './launchers/index.mjs';
import { hasReleasedSource, RELEASES } from './released.mjs';

const SHARED_SERVERS = ['mysql', 'mariadb', 'postgres', 'redis', 'redis-cluster'];
const NAMES = [...SHARED_SERVERS, 'sqlite', 'pgbouncer', 'chromium'];

const urlVariable = (name) => `TASK_LOCK_TEST_${name.toUpperCase().replace('-', '_')}_URL`;

function chosenServers() {
  const names = process.env.TASK_LOCK_TEST_SERVERS?.toLowerCase().match(/[^\s,]+/g) ?? SHARED_SERVERS;
  const unknown = names.find((name) => name !== 'none' && !NAMES.includes(name));
  if (unknown) throw new Error(`TASK_LOCK_TEST_SERVERS has "${unknown}". Use none, or ${NAMES.join(', ')}.`);
  return SHARED_SERVERS.filter((name) => names.includes(name));
}

function describeSkips(chosen, installed) {
  const skips = [];
  const leftOut = SHARED_SERVERS.filter((name) => !chosen.includes(name));
  if (leftOut.length > 0) skips.push(`${leftOut.join(', ')}: not in TASK_LOCK_TEST_SERVERS`);
  for (const name of [...chosen, 'pgbouncer', 'chromium']) {
    if (installed.includes(name)) continue;
    const what = process.env[urlVariable(name)] ? `tests that start their own ${name}` : name;
    skips.push(`${what}: not installed. To get it: ${HOW_TO_GET[name]}`);
  }
  if (!hasReleasedSource()) {
    const why = `git's history here lacks commit ${Object.keys(RELEASES).join(' or ')}`;
    skips.push(`tests of the released version: ${why}. To get it: git fetch --unshallow, or a full clone`);
  }
  return skips.map((skip) => `  Skipped ${skip}`).join('\n');
}

export default async function globalSetup() {
  const chosen = chosenServers();
  const installed = [...chosen, 'pgbouncer', 'chromium'].filter(findProgram);
  const skips = describeSkips(chosen, installed);
  if (skips && process.env.TASK_LOCK_TEST_NO_SKIPS) {
    throw new Error(`TASK_LOCK_TEST_NO_SKIPS is set, but this run would not be complete:\n${skips}`);
  }

  const urls = {};
  const started = [];
  await Promise.all(
    chosen.map(async (name) => {
      urls[name] = process.env[urlVariable(name)];
      if (urls[name] || !installed.includes(name)) return;
      const server = await (name === 'redis-cluster' ? startRedisCluster() : startServer(name));
      started.push(server);
      urls[name] = server.url ?? server.urls.join(',');
    }),
  );
  process.env.TASK_LOCK_TEST_STATE = JSON.stringify({ urls, installed });
  process.env.TASK_LOCK_TEST_RUN_FOLDER = mkdtempSync(join(tmpdir(), 'task-lock-run-'));
  globalThis.sharedServers = { started, skips };
}
