// Every contender has a process of its own. On Node 20 a run's async context slows every promise in the process,
// and that cost must not fall on the floor or a peer too.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundle } from '../../support/bundle.mjs';
import { libraryOf, RELEASES } from '../../support/released.mjs';
import { profileFolder } from './arguments.mjs';
import { range } from './stats.mjs';

const pathOf = (name) => fileURLToPath(new URL(`../subjects/${name}`, import.meta.url));

export const LAST_RELEASE = '4bf15ea';

/** The dashboard's page is built, so a release's source lacks it. No measure loads the page of a release. */
const currentPage = {
  name: 'current-page',
  setup(build) {
    const path = fileURLToPath(new URL('../../../lib/dashboard/page.generated.ts', import.meta.url));
    build.onResolve({ filter: /\/page\.generated\.js$/ }, () => ({ path }));
  },
};

const bundles = new Map();

/** With the library of one of the `RELEASES`, or else of this checkout. */
function bundled(name, release) {
  const id = `${name} ${release}`;
  const plugins = release ? [libraryOf(RELEASES[release]), currentPage] : [];
  // An earlier release lacks some of what the app uses only in other measures.
  const logOverride = release ? { 'import-is-undefined': 'silent' } : {};
  // `keepNames` would redefine the name of every closure, which the published build does not.
  if (!bundles.has(id)) bundles.set(id, bundle(pathOf(name), { keepNames: false, plugins, logOverride }));
  return bundles.get(id);
}

/** The parent's side of a process that calls `serve`. */
class Subject {
  #child;

  constructor(file, config) {
    this.#child = fork(file, [JSON.stringify(config)], { execArgv: [...process.execArgv, '--expose-gc'] });
  }

  /** One call at a time. */
  call(command, ...args) {
    this.#child.send({ command, args });
    return this.answer();
  }

  answer() {
    return new Promise((resolve, reject) => {
      const onExit = (code) => reject(new Error(`A contender's process ended with ${code}`));
      this.#child.once('exit', onExit).once('message', ({ value }) => {
        this.#child.off('exit', onExit);
        resolve(value);
      });
    });
  }

  async kill(signal = 'SIGKILL') {
    this.#child.kill(signal);
    await once(this.#child, 'exit');
  }

  async stop() {
    await this.call('close');
    this.#child.disconnect();
    await once(this.#child, 'exit');
  }
}

async function start(file, config) {
  const subject = new Subject(await file, config);
  await subject.answer();
  return subject;
}

/** A Nest app on `store`. See subjects/app.ts for `tasks` and `options`. */
export function startApp(store, tasks, { profileAs, ...options } = {}) {
  const isProfiled = profileFolder && profileAs && !options.release;
  const profileTo = isProfiled ? join(profileFolder, `${profileAs}-${store.name}`) : undefined;
  return start(bundled('app.ts', options.release), { store, tasks, profileTo, ...options });
}

/** They boot only once all have loaded their modules, so that none has the work to itself for long. */
export async function startTogether(count, store, options) {
  const apps = await Promise.all(
    range(count).map(() => startApp(store, undefined, { ...options, waitsToBoot: true })),
  );
  await Promise.all(apps.map((app) => app.call('go')));
  return apps;
}

export const startDashboard = (store, options) =>
  start(bundled('dashboard.ts', options?.release), { store, ...options });

export const startConnection = (store) => start(bundled('connection.ts'), { store });

/** A pool inside a locked run. See subjects/pool.ts for the names of sources and of work. */
export const startPool = (source, work) => start(bundled('pool.ts'), { source, work });

/** @param {'floor' | 'redlock' | 'bullmq' | 'bullmq-postgres' | 'graphile'} name */
export const startRival = (name, store) => start(pathOf(`${name}.mjs`), { store });

export const stopAll = (subjects) => Promise.all(subjects.map((subject) => subject.stop()));
