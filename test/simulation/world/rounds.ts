// Claims under limits. These are the compare-and-set store's own steps, each a round trip in which anything can happen.
import type { Decide, DueRows, RowWrite } from '../../../lib/core/store/task-store.js';
import type { Backend, Commit } from '../../../lib/stores/compare-and-set/backend.js';
import { newCommit } from '../../../lib/stores/compare-and-set/layout.js';
import { type RoundRows, takeRound } from '../../../lib/stores/compare-and-set/take-round.js';
import type { Snapshot } from './database.js';
import type { Host } from './host.js';
import type { Link } from './link.js';
import type { World } from './world.js';

/** Tasks' rows go through `Database`, which keeps the ledger. An id that starts with this stands for one. */
const ROW = 'row of ';

export function playRound(
  world: World,
  host: Host,
  link: Link,
  due: DueRows,
  targets: string[],
  decide: Decide,
) {
  const { database } = world;
  const { backend: items } = database.memory;
  const snapshots = new Map<string, Snapshot>();
  const writes = new Map<string, RowWrite | 'delete'>();
  const isRow = ({ id }: { id: string }) => id.startsWith(ROW);

  const read = (ids: string[]) => {
    const owner = {};
    for (const id of ids.filter((each) => each.startsWith(ROW))) {
      const found = database.read({ key: id.slice(ROW.length), create: false }, owner, 1);
      if (typeof found !== 'string') snapshots.set(id, found);
    }
    database.unlock(owner);
    return items.read(ids);
  };
  const commit = (asked: Commit) => {
    const ids = asked.writes.filter(isRow).map(({ id }) => id);
    if (!ids.every((id) => database.isAsRead(snapshots.get(id)))) return false;
    if (!items.commit([{ ...asked, writes: asked.writes.filter((each) => !isRow(each)) }])[0]) return false;
    for (const id of ids) database.write(snapshots.get(id), writes.get(id), {}, host.life);
    return true;
  };
  const backend = {
    read: (ids) => link.ask(() => read(ids)),
    scan: (scans) => link.ask(() => items.scan(scans)),
    commit: (commits) => link.ask(() => commits.map(commit), writes.size > 0 ? 'records' : 'rows'),
  } as Backend;
  const rows: RoundRows = {
    idsOf: (keys) => keys.map((key) => ROW + key),
    toRows: (keys) => keys.flatMap((key) => snapshots.get(ROW + key)?.row ?? []),
    toCommit({ key }, write) {
      writes.set(ROW + key, write);
      return newCommit([{ id: ROW + key }]);
    },
  };
  return takeRound(backend, rows, due, targets, decide);
}
