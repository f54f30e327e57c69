import { KEYS_PER_READ, type KeyFilter, type StoreConnection } from '../../lib/core/store/task-store.js';

/** Every row that the store lists, in its order of keys. Without a `kind`, the hidden rows follow the others. */
export async function readAll(store: StoreConnection, filter: KeyFilter = {}) {
  const keys = new Set<string>();
  for (const each of filter.kind ? [filter] : [filter, { ...filter, kind: 'hidden' as const }]) {
    let after: string | undefined;
    do {
      const page = await store.listKeys(each, KEYS_PER_READ, after);
      for (const key of page.keys) keys.add(key);
      after = page.next;
    } while (after !== undefined);
  }
  const [all, rows] = [[...keys], []];
  let now: number;
  do {
    const some = all.splice(0, KEYS_PER_READ);
    const read = await store.read(some.length > 0 ? some : 'no such key');
    now = read.now;
    rows.push(...some.flatMap((key) => read.rows.filter((row) => row.key === key)));
  } while (all.length > 0);
  return { now, rows };
}
