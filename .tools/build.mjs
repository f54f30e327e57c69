// Builds dist/esm and dist/cjs. Jest in a Nest 10 or 11 app can load only the second, and in a Nest 12 app
// only the first. dist/sql gets the tables as plain SQL.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';

const tsc = (...flags) =>
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...flags], {
    stdio: 'inherit',
    timeout: 20 * 60_000,
  });

for (const folder of ['esm', 'cjs', 'sql']) rmSync(`dist/${folder}`, { recursive: true, force: true });
tsc();
tsc('--module', 'commonjs', '--moduleResolution', 'bundler', '--outDir', 'dist/cjs');
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');

// tsc turns `await import()` into a `require` in a callback. There a bundler does not see the `try` around it, and
// fails the build of an app that lacks the optional peer.
const DEFERRED_REQUIRE = /await Promise\.resolve\(\)\.then\(\(\) => (__importStar\(require\('[^']+'\)\))\)/g;
for (const name of readdirSync('dist/cjs', { recursive: true })) {
  const path = `dist/cjs/${name}`;
  if (name.endsWith('.js')) writeFileSync(path, readFileSync(path, 'utf8').replace(DEFERRED_REQUIRE, '$1'));
}

const { plainSqlFiles } = await import('../dist/esm/stores/sql/schema/plain-sql.js');
const { upgradeSqlFiles } = await import('../dist/esm/migration/sql/plain-sql.js');
mkdirSync('dist/sql');
for (const { path, text } of [...plainSqlFiles(), ...upgradeSqlFiles()]) writeFileSync(path, text);
