// The memory store answers at once. A server does not, so another instance can come between any two of its calls.
import { expect, test } from '@jest/globals';
import { toWaiting } from '../../lib/core/row/inbox.js';
import type { TaskRow } from '../../lib/core/row/task-row.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import type { Backend } from '../../lib/stores/compare-and-set/backend.js';
import { CompareAndSetConnection } from '../../lib/stores/compare-and-set/compare-and-set.connection.js';
import { MemoryBackend } from '../../lib/stores/memory/memory.backend.js';
import { write } from '../conformance/harness.js';

const countOf = ({ state, inbox }: TaskRow) => (state.sequence ?? 0) + (inbox?.entries.length ?? 0);

test.each([0, 1, 2, 3])(
  'an entry that another applies before call %i is seen, and counts once',
  async (raceAt) => {
    const memory = new MemoryBackend(systemClock);
    const take = (connection: CompareAndSetConnection) =>
      connection.change([{ key: 'k', create: false }], (row) =>
        write({ state: { sequence: countOf(row) }, taken: row.inbox?.entries.map(({ id }) => id) }),
      );
    const other = new CompareAndSetConnection(memory, () => 0);
    let calls = 0;
    const slow = (name: string) => async (request: unknown) => {
      if (calls++ === raceAt) await take(other);
      return memory[name](request);
    };
    const backend = { hasInbox: true, read: slow('read'), scan: slow('scan'), commit: slow('commit') };
    await other.putEntries([
      toWaiting({ id: '1', key: 'k', value: { action: 'unschedule', instanceId: '' } }, 0),
    ]);

    expect(await take(new CompareAndSetConnection(backend as Backend, () => 0))).toEqual(['done']);
    expect([calls > raceAt, (await other.read('k')).rows[0].state.sequence]).toEqual([true, 1]);
  },
);
