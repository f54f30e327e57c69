// The source of the released commit, taken from git's history, for the tests that prove an upgrade safe.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { PROGRAM_TIMEOUT_MS } from './timeouts.mjs';

export const RELEASED_COMMIT = 'd00a85789fdd0f213be469cc43dd2733b985a061';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** Under node_modules, so that its imports find this checkout's packages. */
const CACHE = join(ROOT, 'node_modules/.cache/task-lock-released');
const PATHS = ['lib', 'package.json', 'tsconfig.json'];
const COMMAND = { cwd: ROOT, timeout: PROGRAM_TIMEOUT_MS, maxBuffer: Infinity };

/** False in a shallow clone, in a tarball, and without git. */
export function hasReleasedSource() {
  return spawnSync('git', ['cat-file', '-e', `${RELEASED_COMMIT}:lib`], COMMAND).status === 0;
}

/** The folder that holds it, laid out as the repository was. */
export function releasedSource() {
  const folder = join(CACHE, RELEASED_COMMIT);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  // Moved into place whole, since parallel tests may all be here at once.
  const draft = mkdtempSync(`${folder}-`);
  try {
    const archive = execFileSync('git', ['archive', RELEASED_COMMIT, ...PATHS], COMMAND);
    execFileSync('tar', ['-xf', '-'], { ...COMMAND, cwd: draft, input: archive });
    renameSync(draft, folder);
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    if (!existsSync(folder)) throw error;
  }
  return folder;
}

/**
 * For `bundle` and `bundleApp`: every import of lib/, by the package's name or by path, gets the released file.
 * @type {import('esbuild').Plugin}
 */
export const releasedLibrary = {
  name: 'released-library',
  setup(build) {
    const resolveDir = releasedSource();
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
};
