// Jest's Node environment, but a test file fails if it leaves something that would keep its process alive. Jest itself
// notices only what is still open after the last file, and then cannot say whose it is.
import { createHook } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { TestEnvironment } from 'jest-environment-node';
import { waitFor } from './wait-for.mjs';

/** Node's names for timers, sockets, servers, child processes and threads. */
const WATCHED = new Set([
  'Timeout',
  'TCPWRAP',
  'TCPSERVERWRAP',
  'PIPESERVERWRAP',
  'PROCESSWRAP',
  'WORKER',
  'MESSAGEPORT',
]);

/** For what is already closing, such as a socket that waits for the server's goodbye. */
const GRACE_MS = 10_000;

// A timer that has fired or been cleared still answers `hasRef()` with true.
const keepsProcessAlive = (resource) => resource?.hasRef?.() && !resource._destroyed;

export default class LeakCheckEnvironment extends TestEnvironment {
  #opened = [];
  /** An Error holds on to what was on the stack, the resource included, so only the resource may keep it alive. */
  #origins = new WeakMap();
  #hook = createHook({
    init: (_id, type, _triggerId, resource) => {
      if (!WATCHED.has(type)) return;
      this.#opened.push(new WeakRef(resource));
      // Reading its `stack` goes through the source maps, which is too slow to do for every timer.
      this.#origins.set(resource, new Error(type));
    },
  });
  #graceMs;

  constructor(config, context) {
    super(config, context);
    this.#graceMs = config.projectConfig.testEnvironmentOptions.graceMs ?? GRACE_MS;
  }

  async setup() {
    await super.setup();
    this.#hook.enable();
  }

  async handleTestEvent({ name }, { unhandledErrors }) {
    if (name !== 'run_finish') return;
    // A connection or a server that was only just asked for has no handle yet.
    await nextTurn();
    const stillOpen = () => this.#opened.map((each) => each.deref()).filter(keepsProcessAlive);
    await waitFor(() => stillOpen().length === 0, 'all to close', { timeoutMs: this.#graceMs }).catch(() => {
      for (const origin of new Set(stillOpen().map((resource) => this.#origins.get(resource).stack))) {
        const stack = origin.replace(/^Error: (.*)\n.*/, 'This file left something open: $1');
        unhandledErrors.push(Object.assign(new Error(stack.split('\n')[0]), { stack }));
      }
    });
  }

  async teardown() {
    this.#hook.disable();
    await super.teardown();
  }
}
