// The source of the released commits, taken from git's history, for the tests that prove an upgrade safe.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { PROGRAM_TIMEOUT_MS } from './timeouts.mjs';

/** The commit of each release, by the name of its dumps. */
export const RELEASES = {
  d00a857: 'd00a85789fdd0f213be469cc43dd2733b985a061',
  '4bf15ea': '4bf15ea088e17118b413136767809d111710fffe',
};

/** The current release. */
export const RELEASED_COMMIT = RELEASES['4bf15ea'];

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** Under node_modules, so that its imports find this checkout's packages. */
const CACHE = join(ROOT, 'node_modules/.cache/task-lock-released');
const PATHS = ['lib', 'package.json', 'tsconfig.json'];
const COMMAND = { cwd: ROOT, timeout: PROGRAM_TIMEOUT_MS, maxBuffer: Infinity };

/** False in a shallow clone, in a tarball, and without git. */
export function hasReleasedSource() {
  return Object.values(RELEASES).every(
    (commit) => spawnSync('git', ['cat-file', '-e', `${commit}:lib`], COMMAND).status === 0,
  );
}

/** The folder that holds a release's source, laid out as the repository was. */
export function releasedSource(commit = RELEASED_COMMIT) {
  const folder = join(CACHE, commit);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  // Moved into place whole, since parallel tests may all be here at once.
  const draft = mkdtempSync(`${folder}-`);
  try {
    const archive = execFileSync('git', ['archive', commit, ...PATHS], COMMAND);
    execFileSync('tar', ['-xf', '-'], { ...COMMAND, cwd: draft, input: archive });
    renameSync(draft, folder);
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    if (!existsSync(folder)) throw error;
  }
  return folder;
}

/**
 * For `bundle` and `bundleApp`: every import of lib/, by the package's name or by path, gets that commit's file.
 * @param {string} commit
 * @returns {import('esbuild').Plugin}
 */
export const libraryOf = (commit) => ({
  name: 'released-library',
  setup(build) {
    const resolveDir = releasedSource(commit);
    build.onResolve(
      { filter: /^nestjs-task-lock\b|^\.\.\/.*\blib\// },
      ({ path, kind, resolveDir: from }) => {
        const alias = build.initialOptions.alias[path];
        const target = relative(ROOT, alias ? resolve(ROOT, alias) : resolve(from, path));
        return target.startsWith(`lib${sep}`)
          ? build.resolve(`./${target}`, { kind, resolveDir })
          : undefined;
      },
    );
  },
});
