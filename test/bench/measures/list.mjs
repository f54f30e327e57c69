// `list()` of declared tasks, against the first release, whose rows held much less.
import { sized } from '../harness/arguments.mjs';
import { interleave } from '../harness/stats.mjs';
import { createStore, dropAll, STORES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';

const FIRST_RELEASE = 'd00a857';
const PLAN = { warmUps: sized(5, 1), rounds: sized(21, 3) };
const TASKS = { count: sized(1000, 100) };
const READ = { method: 'list', args: [], length: TASKS.count, times: 3 };

export async function* list() {
  for (const name of STORES) {
    const stores = [await createStore(name), await createStore(name)];
    const apps = [
      await startApp(stores[0], TASKS, { profileAs: 'list' }),
      await startApp(stores[1], TASKS, { release: FIRST_RELEASE }),
    ];
    const times = await interleave(
      PLAN,
      apps.map((app) => async () => (await app.call('read', READ)).ms),
    );
    await stopAll(apps);
    await dropAll(stores);
    yield ratioRow(name, `time, against ${FIRST_RELEASE}`, times, { unit: ' ms', atMost: 1 });
  }
}
