import { fork } from 'node:child_process';

const WRONG_CLOCK = new URL('./wrong-clock.mjs', import.meta.url).href;

/** One app in a process of its own. The other end is `bootInstance` in app.ts. */
export class Instance {
  #child;
  #calls = new Map();
  #lastCallId = 0;
  /** What it wrote to stdout and stderr. Nest's log goes to the ledger instead. */
  output = '';
  isRunning = true;
  /**
   * The app's `TaskManager`.
   * @type {any}
   */
  manager = new Proxy({}, { get: (_, method) => this.call.bind(this, 'manager', method) });

  constructor(file, config) {
    this.name = config.name;
    this.#child = fork(file, [JSON.stringify(config)], {
      execArgv: ['--import', WRONG_CLOCK],
      env: {
        ...process.env,
        TZ: config.timeZone ?? 'UTC',
        CLOCK_OFFSET_MS: String(config.clockOffsetMs ?? 0),
      },
      serialization: 'advanced',
      silent: true,
    });
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => (this.output += text));
    }
    this.#child.on('message', (reply) => this.#settle(reply));
    /** Resolves once the app has booted. */
    this.ready = this.#expectReply(0);
    /** Resolves to the exit code, or to the name of the signal that ended it. */
    this.exited = new Promise((resolve) => {
      this.#child.once('close', (code, signal) => {
        this.isRunning = false;
        const message = `Instance ${this.name} ended with ${signal ?? code}.\n${this.output}`;
        for (const id of this.#calls.keys()) this.#settle({ id, error: { message } });
        resolve(signal ?? code);
      });
    });
  }

  /** Runs one of the app's commands. An error keeps its `name`, `code` and `message`. */
  call(command, ...args) {
    const id = ++this.#lastCallId;
    const reply = this.#expectReply(id);
    this.#child.send({ id, command, args }, (failure) => {
      if (failure) this.#settle({ id, error: { message: `Instance ${this.name} is gone.\n${this.output}` } });
    });
    return reply;
  }

  freeze() {
    this.#child.kill('SIGSTOP');
  }

  /** The same at a moment when it runs no code. Frozen inside a SQLite write, it would block the whole file. */
  freezeWhenIdle() {
    return this.call('freeze');
  }

  wake() {
    this.#child.kill('SIGCONT');
  }

  kill() {
    this.#child.kill('SIGKILL');
    return this.exited;
  }

  terminate() {
    this.#child.kill('SIGTERM');
    return this.exited;
  }

  /** `app.close()` with no signal, so the process ends only if nothing was left behind. */
  async close() {
    await this.call('close');
    return this.exited;
  }

  #expectReply(id) {
    return new Promise((resolve, reject) => this.#calls.set(id, { resolve, reject }));
  }

  #settle({ id, value, error }) {
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (error) call?.reject(Object.assign(new Error(), error));
    else call?.resolve(value);
  }
}
