import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bundleApp } from '../../support/bundle.mjs';
import { oncePerRun } from '../../support/once-per-run.mjs';
import { libraryOf, RELEASES } from '../../support/released.mjs';
import { Instance } from './instance.mjs';
import { Ledger } from './ledger.mjs';

function bundleOf({ fixture, released, redis }) {
  // These clients have hundreds of files, and load much faster from the bundle.
  const drivers = redis ? ['ioredis', 'redis'] : [];
  const plugins = released ? [libraryOf(RELEASES[released])] : [];
  return oncePerRun([fixture, released, ...drivers].join(' '), () =>
    bundleApp(fixture, { drivers, plugins }),
  );
}

/**
 * @typedef {object} InstanceConfig anything else in it is for the fixture to read
 * @property {string} [fixture] a file that calls `bootInstance`, from the repository's root
 * @property {keyof typeof RELEASES} [released] runs the fixture on that release's library instead of today's
 * @property {object} [database] TypeORM options
 * @property {{ client: 'ioredis' | 'node-redis', url: string, prefix?: string }} [redis] instead of `database`
 * @property {object} [options] for `TaskLockModule.forRoot`
 * @property {boolean} [lockModuleFirst] imports it before the other modules
 * @property {number} [clockOffsetMs]
 * @property {string} [timeZone] default UTC
 */

/** Instances that share a store and a ledger. Needs no jest. */
export class Cluster {
  #folder = mkdtempSync(join(tmpdir(), 'task-lock-cluster-'));
  #defaults;
  ledger = new Ledger(join(this.#folder, 'ledger.jsonl'));
  /** @type {Instance[]} all that were ever started */
  instances = [];

  /** @param {InstanceConfig & Record<string, any>} defaults */
  constructor(defaults) {
    this.#defaults = { fixture: 'test/e2e/fixtures/jobs.app.ts', ...defaults };
  }

  get running() {
    return this.instances.filter((instance) => instance.isRunning);
  }

  /**
   * Resolves once it has booted. Its name is also its `instanceId`.
   * @param {InstanceConfig & Record<string, any>} [overrides] `options` are merged; other fields replace
   */
  async start(overrides = {}) {
    const config = { ...this.#defaults, ...overrides, ledgerPath: this.ledger.path };
    const file = await bundleOf(config);
    const name = `${config.released ? 'released' : 'app'}-${this.instances.length + 1}`;
    const options = { instanceId: name, ...this.#defaults.options, ...overrides.options };
    const instance = new Instance(file, { ...config, name, options });
    this.instances.push(instance);
    await instance.ready;
    return instance;
  }

  /** Starts them together: a number of alike ones, or one for each set of overrides. */
  startAll(countOrOverrides) {
    const list = Array.isArray(countOrOverrides) ? countOrOverrides : Array(countOrOverrides).fill({});
    return Promise.all(list.map((overrides) => this.start(overrides)));
  }

  /** The instance that made a ledger entry. */
  instanceOf(entry) {
    return this.instances.find((instance) => instance.name === entry.instance);
  }

  /** Warnings, errors and stray output of all instances. */
  complaints() {
    const logged = ['warn', 'error', 'fatal'].flatMap((level) => this.ledger.all({ event: 'log', level }));
    return [
      ...logged.map(({ instance, message }) => `${instance}: ${message}`),
      ...this.instances.filter(({ output }) => output).map(({ name, output }) => `${name}: ${output}`),
    ];
  }

  async dispose() {
    await Promise.all(this.instances.map((instance) => instance.kill()));
    rmSync(this.#folder, { recursive: true, force: true });
  }
}
