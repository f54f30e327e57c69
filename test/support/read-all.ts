import type { ScanFilter, StoreConnection } from '../../lib/core/store/task-store.js';

/** Every page of a scan, as one. */
export async function readAll(store: StoreConnection, filter: ScanFilter = {}) {
  let page = await store.scan(filter);
  const { rows } = page;
  while (page.next !== undefined) {
    page = await store.scan(filter, page.next);
    rows.push(...page.rows);
  }
  return { now: page.now, rows };
}
