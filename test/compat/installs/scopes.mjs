// What docs/scopes.md promises, in the app of scopes/main.ts.
import assert from 'node:assert/strict';
import { run } from './command.mjs';

export async function checkScopes(project) {
  assert.deepEqual(JSON.parse(await run(project.folder, [process.execPath, 'dist/scopes/main.js'])), {
    cron: true,
    interval: true,
    sweep: true,
    a1: { isOwn: true, number: 1, payload: { tenant: 'a' } },
    b1: { isOwn: true, number: 2, payload: { tenant: 'b' } },
    a2: { isOwn: true, number: 1, payload: { tenant: 'a' } },
    broken: 'Reports.report did not run, because its provider could not be built: No such tenant.',
    request: 'direct for /call',
    logs: [],
  });
}
