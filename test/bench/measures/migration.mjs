// The migration of what the last release wrote, with ten times the tasks and records.
import { sized } from '../harness/arguments.mjs';
import { fillStore, largeCount } from '../harness/fill.mjs';
import { show } from '../harness/stats.mjs';
import { STORES } from '../harness/stores.mjs';
import { LAST_RELEASE, startConnection } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';

/** A finished task's history has two records: its run, and the change that scheduled it. */
const HISTORIES = sized(50, 5);
const FIGURES = [
  { title: 'time', field: 'seconds', unit: ' s', atMost: 12 },
  { title: 'live heap', field: 'liveMiB', unit: ' MiB', atMost: 1.2 },
  // V8 takes more room as a process allocates, even if it keeps nothing.
  { title: 'resident peak', field: 'peakMiB', unit: ' MiB', atMost: 1.5 },
];

async function migrate(name, records) {
  const count = records / HISTORIES / 2;
  const store = await fillStore(name, 'finished', { release: LAST_RELEASE, count, histories: HISTORIES });
  const connection = await startConnection(store);
  const result = await connection.call('migrate');
  await connection.stop();
  await store.drop();
  if (!result.lastLog.includes(` ${count} rows of tasks and ${records} records`))
    throw new Error(`Of ${count} tasks with ${records} records, the migration says: ${result.lastLog}`);
  return result;
}

export async function* migration() {
  for (const name of STORES) {
    const records = largeCount(name);
    const few = await migrate(name, records / 10);
    const many = await migrate(name, records);
    for (const { title, field, ...options } of FIGURES) {
      const figure = `${title}, ${show(records)} records against ${show(records / 10)}`;
      yield ratioRow(name, figure, [[many[field]], [few[field]]], options);
    }
  }
}
