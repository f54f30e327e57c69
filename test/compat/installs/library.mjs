// The library in the two forms that users get it in, made from the working tree as it stands.
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { ROOT, run } from './command.mjs';

const NOT_SOURCE = ['.git', 'node_modules', 'dist'];

/** A git repository with one commit. Resolves to its folder and URL. */
export async function commitSource(workFolder) {
  const folder = join(workFolder, 'source');
  cpSync(ROOT, folder, { recursive: true, filter: (path) => !NOT_SOURCE.includes(relative(ROOT, path)) });
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'];
  await run(folder, ['git', 'init']);
  await run(folder, ['git', 'add', '.']);
  await run(folder, ['git', ...settings.flatMap((setting) => ['-c', setting]), 'commit', '-m', 'Source']);
  return { folder, url: `git+${pathToFileURL(folder).href}` };
}

/** Builds in the copy, so the checkout's own dist is left alone. Resolves to the tarball's path. */
export async function pack({ folder }) {
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const output = await run(folder, ['npm', 'pack']);
  return join(folder, output.trim().split('\n').at(-1));
}

/**
 * better-sqlite3 downloads its binary or compiles for minutes, also in an install from git, which needs our dev
 * dependencies in order to build. This offers it the checkout's binary instead, as the download would. Another version
 * ignores the offer, and if it has to compile, does so without optimising. Resolves to the environment for `npm install`.
 */
export async function offerSqliteBinary(workFolder) {
  const folder = join(workFolder, 'prebuilds');
  const sqlite = join(ROOT, 'node_modules/better-sqlite3');
  const { version } = JSON.parse(readFileSync(join(sqlite, 'package.json'), 'utf8'));
  const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}`;
  mkdirSync(folder);
  await run(sqlite, ['tar', 'czf', join(folder, `${name}.tar.gz`), 'build/Release/better_sqlite3.node']);
  return { npm_config_better_sqlite3_local_prebuilds: folder, CFLAGS: '-O0', CXXFLAGS: '-O0', JOBS: 'max' };
}
