import { execFile, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, closeSync, mkdtempSync, openSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

const START_TIMEOUT_MS = 120_000;
const NOBODY = 65534;

// Remembers the last process id that it was told. When its input closes, as it does however we end (Ctrl-C
// and SIGKILL included), it kills that process and removes the folder.
const JANITOR = `
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -s "$1" "$pid"; sleep 1; fi
rm -rf "$2"`;

/** Below the range given to outgoing connections, one of which could otherwise take it during a restart. */
export async function freePort() {
  for (;;) {
    const port = randomInt(10_000, 32_000);
    const probe = createServer().listen(port, '127.0.0.1');
    try {
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

/** A server in a temporary folder. It keeps its port and data until `dispose()`. */
export class ServerProcess {
  #recipe;
  #user;
  #janitor;
  #child;

  constructor(recipe, { name, program, port, durable = false, args = [] }) {
    this.#recipe = { stopSignal: 'SIGTERM', killSignal: 'SIGKILL', ...recipe };
    this.#user = recipe.refusesRoot && process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
    this.name = name;
    this.program = program;
    this.port = port;
    this.durable = durable;
    /** Extra command-line arguments. A change takes effect at the next start. */
    this.args = args;
    this.url = recipe.url(port);
    this.folder = mkdtempSync(join(tmpdir(), `task-lock-${name}-`));
    if (this.#user) chownSync(this.folder, NOBODY, NOBODY);
    const signal = this.#recipe.killSignal.slice('SIG'.length);
    this.#janitor = spawn('sh', ['-c', JANITOR, 'janitor', signal, this.folder], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.#janitor.unref();
  }

  get pid() {
    return this.#child?.pid;
  }

  async setUp() {
    if (!this.#recipe.setUp) return;
    const [program, ...args] = this.#recipe.setUp(this);
    const finished = promisify(execFile)(program, args, { cwd: this.folder, ...this.#user });
    this.#watch(finished.child);
    await finished;
  }

  /** Resolves once the server answers. */
  async start() {
    if (this.#child) return;
    const logPath = join(this.folder, 'server.log');
    const log = openSync(logPath, 'a');
    const options = { cwd: this.folder, detached: true, stdio: ['ignore', log, log], ...this.#user };
    this.#watch(spawn(this.program, [...this.#recipe.args(this), ...this.args], options));
    closeSync(log);
    this.#child.unref();
    const deadline = performance.now() + START_TIMEOUT_MS;
    for (;;) {
      try {
        await this.#recipe.ping(this.url);
        return;
      } catch (cause) {
        if (!this.#child || performance.now() > deadline) {
          const tail = readFileSync(logPath, 'utf8').slice(-2000);
          throw new Error(`${this.name} did not start on port ${this.port}. Its log ends:\n${tail}`, {
            cause,
          });
        }
      }
      await sleep(100);
    }
  }

  /** An orderly shutdown. */
  stop() {
    return this.#end(this.#recipe.stopSignal);
  }

  /** A crash. */
  kill() {
    return this.#end(this.#recipe.killSignal);
  }

  async restart() {
    await this.stop();
    await this.start();
  }

  /** Kills the server and deletes its data. */
  async dispose() {
    await this.kill();
    if (this.#janitor.stdin.writableEnded) return;
    this.#janitor.ref();
    this.#janitor.stdin.end();
    await once(this.#janitor, 'exit');
  }

  #watch(child) {
    this.#child = child;
    this.#janitor.stdin.write(`${child.pid}\n`);
    child.once('exit', () => {
      this.#child = undefined;
      this.#janitor.stdin.write('\n');
    });
  }

  async #end(signal) {
    const child = this.#child;
    if (!child) return;
    child.ref();
    child.kill(signal);
    await once(child, 'exit');
  }
}
