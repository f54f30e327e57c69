import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

const TIMEOUT_MS = 10 * 60_000;

// `npm run` passes this checkout's settings on. A user's install has none of them, and does check peer ranges.
const CHECKOUT_ONLY =
  /^(npm_config_(legacy_peer_deps|local_prefix|allow_scripts)|npm_package_.*|node_test_context)$/i;

export const USER_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !CHECKOUT_ONLY.test(name)),
);

/** Resolves to the program's standard output. A failure shows the end of all that it printed. */
export async function run(cwd, [program, ...args], env = {}) {
  const options = { cwd, env: { ...USER_ENV, ...env }, maxBuffer: Infinity, timeout: TIMEOUT_MS };
  try {
    return (await promisify(execFile)(program, args, options)).stdout;
  } catch ({ message, stdout, stderr, killed }) {
    const output = `${stdout ?? message}\n${stderr ?? ''}`.slice(-6000);
    throw new Error(
      `\`${program} ${args.join(' ')}\` ${killed ? 'timed out' : 'failed'} in ${cwd}:\n${output}`,
    );
  }
}

/** A program from this checkout's dev dependencies. */
export const tool = (name) => `${ROOT}node_modules/.bin/${name}`;
