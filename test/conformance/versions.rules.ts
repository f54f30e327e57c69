import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import type { StoreConnection, TaskStore } from '../../lib/core/store/task-store.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { range, type StoreFixture } from './harness.js';
import { type OpenEngine, openEngine } from './open-engine.js';

const YEARLY = { handler: 'report', cron: '0 0 1 1 *' };

/** `ifVersion` is compared in the commit that it guards. */
export function versionRules(createFixture: () => StoreFixture | Promise<StoreFixture>) {
  let fixture: StoreFixture;
  let apps: OpenEngine[];
  let answersToLose: number;

  /** Commits a change, and then fails as a cut connection does. */
  const losingAnswers = (store: TaskStore): TaskStore => ({
    ...store,
    async connect(settings) {
      const inner = await store.connect(settings);
      const change: StoreConnection['change'] = async (...request) => {
        const outcomes = await inner.change(...request);
        if (answersToLose === 0 || !outcomes.includes('done')) return outcomes;
        answersToLose--;
        throw new TaskLockError('STORE_UNAVAILABLE', 'The connection was cut.');
      };
      return new Proxy(inner, { get: (_, name) => (name === 'change' ? change : inner[name]?.bind(inner)) });
    },
  });
  const read = async () => {
    const { version, input } = await apps[1].control.get('a');
    return { ifVersion: version, input };
  };

  /** Both apps ask three times at once. Gives the number of the one call that is not refused. */
  async function race(ask: (app: OpenEngine, number: number) => Promise<unknown>) {
    const codes = await Promise.all(
      range(6).map((number) =>
        ask(apps[number % 2], number).then(
          () => 'won',
          (error) => error.code,
        ),
      ),
    );
    expect(codes.filter((code) => code !== 'VERSION_CONFLICT')).toEqual(['won']);
    return codes.indexOf('won');
  }

  beforeEach(async () => {
    [fixture, apps, answersToLose] = [await createFixture(), [], 0];
    apps.push(await openEngine(losingAnswers(await fixture.createStore()), systemClock));
    apps.push(await openEngine(await fixture.createStore(), systemClock));
  });

  afterEach(async () => {
    await Promise.all(apps.map((app) => app.close()));
    await fixture.dispose?.();
  });

  it('lets one of several edits of a version through', async () => {
    const creator = await race(({ stored }, input) =>
      stored.schedule('a', { ...YEARLY, input }, { ifVersion: null }),
    );
    const created = await read();
    expect(created.input).toBe(creator);

    const editor = await race(({ stored }, number) =>
      stored.schedule('a', { ...YEARLY, input: [number] }, { ifVersion: created.ifVersion }),
    );
    const { ifVersion, input } = await read();
    expect(input).toEqual([editor]);

    const cronOf = (number: number) => `${number} 0 2 1 *`;
    const operator = await race(({ control }, number) =>
      control.reschedule('a', { cron: cronOf(number) }, { ifVersion }),
    );
    expect((await apps[0].control.get('a')).schedule).toMatchObject({ cron: cronOf(operator) });
  });

  it('takes no command whose answer was lost for a rival', async () => {
    const [{ stored, control }] = apps;
    const commands = [
      (options) => stored.schedule('a', YEARLY, options),
      (options) => stored.schedule('a', { ...YEARLY, input: 1 }, options),
      (options) => control.reschedule('a', { cron: '0 0 2 1 *' }, options),
      (options) => control.resetSchedule('a', options),
      (options) => stored.unschedule('a', options),
    ];
    const answers = [];
    for (const command of commands) {
      const ifVersion = (await control.get('a'))?.version ?? null;
      answersToLose = 1;
      answers.push(await command({ ifVersion }));
      expect(answersToLose).toBe(0);
    }
    expect(answers).toEqual(['created', 'replaced', undefined, undefined, true]);
    expect(await control.records.changes('a')).toHaveLength(commands.length);
  });
}
