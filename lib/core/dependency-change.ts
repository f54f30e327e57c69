// We rely on a few parts of other packages that they do not document. Each use is checked, so that a release which
// changes one stops the boot, where it would otherwise double a job or drop a guard in silence.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { TaskLockError } from './task-lock.error.js';

/**
 * The error for a check that has failed.
 *
 * @param name The npm package, or `node` for Node itself.
 * @param finding What is different and what that would cause, as a clause: "it …, so …".
 */
export function dependencyChanged(name: string, finding: string, cause?: unknown): TaskLockError {
  return new TaskLockError(
    'UNSUPPORTED',
    `This release of nestjs-task-lock does not work with ${name} ${versionOf(name)}: ${finding}. Upgrade ` +
      `nestjs-task-lock, or go back to the version of ${name} that you had before.`,
    cause === undefined ? undefined : { cause },
  );
}

/** Throws that error unless `holds`. A changed package may also make `holds` throw, which counts as a no. */
export function checkDependency(name: string, finding: string, holds: () => boolean): void {
  try {
    if (holds()) return;
  } catch (cause) {
    throw dependencyChanged(name, finding, cause);
  }
  throw dependencyChanged(name, finding);
}

/** Reads the manifest as a file, since many packages do not export it, and an import would be bundled. */
function versionOf(name: string): string {
  if (name === 'node') return process.versions.node;
  for (let folder = ownFile(); folder !== dirname(folder);) {
    folder = dirname(folder);
    try {
      const manifest = readFileSync(join(folder, 'node_modules', name, 'package.json'), 'utf8');
      return (JSON.parse(manifest) as { version: string }).version;
    } catch {
      // Node would look in the next folder up too.
    }
  }
  return '(as bundled with the app)';
}

/** From V8's stack trace, because this file is built as both ESM and CJS, and each lacks the other's name for it. */
function ownFile(): string {
  // oxlint-disable-next-line typescript/unbound-method -- It is only put back.
  const { prepareStackTrace } = Error;
  Error.prepareStackTrace = (_, [site]) => site?.getFileName();
  const file = String(new Error().stack);
  Error.prepareStackTrace = prepareStackTrace;
  return file.startsWith('file:') ? fileURLToPath(file) : file;
}
