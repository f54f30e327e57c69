// A store's connection with no app around it, for what an app does only at its boot or on a timer.
import { withStore } from '../../../lib/cli/open-store.js';
import { EXPIRED } from '../../../lib/core/row/row-index.js';
import type { StoreConnection } from '../../../lib/core/store/task-store.js';
import { resolveEngineSettings } from '../../../lib/engine/runtime/settings.js';
import { systemClock as clock } from '../../../lib/engine/runtime/system-clock.js';
import { config, heapMiB, serve, timeEach } from '../harness/serve.mjs';

const WEIGH_EVERY_MS = 500;
const { deadlineMs, keepMs, leaseMs, pollMs } = resolveEngineSettings({});

const CALLS = {
  /** As an instance sends it that has one handler, which has no tasks. */
  poll: (connection: StoreConnection) =>
    connection.poll({ withinMs: 2 * pollMs, queues: [EXPIRED, 'unused'], upstreams: [] }),
  async findEdited(connection: StoreConnection) {
    const [key] = await connection.findEdited();
    if (key !== undefined) throw new Error(`${key} counts as edited`);
  },
};

let lastLog = '';
let connection: StoreConnection;
let letGo: () => void;
let closed: Promise<void>;

const connect = () =>
  new Promise<void>((onConnected, reject) => {
    const upgrade = { keepMs, waitMs: leaseMs, log: (message: string) => (lastLog = message) };
    closed = withStore({ url: config.store.url }, async (store) => {
      connection = await store.connect({ deadlineMs, clock, warn: console.warn, upgrade });
      onConnected();
      await new Promise<void>((resolve) => (letGo = resolve));
      await connection.close();
    }).catch(reject);
  });

serve({
  connect,
  /** Connecting to a store in format 1 migrates it. */
  async migrate() {
    let liveMiB = 0;
    const weigh = () => (liveMiB = Math.max(liveMiB, heapMiB()));
    const weighing = setInterval(weigh, WEIGH_EVERY_MS);
    const { ms } = await timeEach(1, connect);
    clearInterval(weighing);
    weigh();
    return { seconds: ms / 1000, liveMiB, peakMiB: process.resourceUsage().maxRSS / 1024, lastLog };
  },
  time: (call: keyof typeof CALLS, times: number) =>
    timeEach(times, async () => {
      for (let done = 0; done < times; done++) await CALLS[call](connection);
    }),
  close() {
    letGo();
    return closed;
  },
});
