// How often an engine sends hints and acts on them, on a manual clock and with the hints in the test's hands.
import { expect, jest, test } from '@jest/globals';
import { PAUSE_BETWEEN_HINTS_MS, PAUSE_BETWEEN_POLLS_MS } from '../../lib/engine/scheduling/wake-ups.js';
import { MemoryConnection } from '../../lib/stores/memory/memory.connection.js';
import { ManualClock } from '../../lib/testing/index.js';
import { openEngine } from '../conformance/open-engine.js';
import { later } from '../sql/scene.js';
import { gate } from '../support/gate.js';
import { HOUR } from './places.js';

async function setUp() {
  const clock = new ManualClock();
  const sendHint = jest.fn(async (_senderId: string) => {});
  let hear: (senderId?: string) => void;
  const listenForHints = (onHint: typeof hear) => void (hear = onHint);
  const connection = Object.assign(new MemoryConnection(clock), { sendHint, listenForHints });
  const engine = await openEngine({ storeKind: 'memory', connect: async () => connection }, clock, {
    pollMs: HOUR,
  });
  later(() => engine.close());
  await clock.advance(1);
  const schedule = (key: string, inMs = 0) =>
    engine.stored.schedule(key, { handler: 'mail', at: new Date(clock.now() + inMs) });
  return { clock, engine, connection, sendHint, hear, schedule, poll: jest.spyOn(connection, 'poll') };
}

test('the first hint goes at once, and all news of the pause after it shares one more', async () => {
  const { clock, sendHint, schedule } = await setUp();
  for (let count = 0; count < 20; count++) await schedule(`mail-${count}`);
  await clock.advance(PAUSE_BETWEEN_HINTS_MS - 1);
  expect(sendHint).toHaveBeenCalledTimes(1);
  await clock.advance(1);
  expect(sendHint).toHaveBeenCalledTimes(2);
  await clock.advance(10_000);
  expect(sendHint).toHaveBeenCalledTimes(2);
});

test('a hint that is held back goes out at close', async () => {
  const { engine, sendHint, schedule } = await setUp();
  await schedule('a');
  await schedule('b');
  await engine.close();
  expect(sendHint).toHaveBeenCalledTimes(2);
});

test('a task that the next poll finds in time sends no hint', async () => {
  const { sendHint, schedule } = await setUp();
  await schedule('later', 3 * HOUR);
  expect(sendHint).not.toHaveBeenCalled();
});

test('an instance ignores its own hints, and all hints once it has closed', async () => {
  const { clock, engine, sendHint, hear, schedule, poll } = await setUp();
  await schedule('a');
  hear(sendHint.mock.calls[0][0]);
  await clock.advance(1000);
  await engine.close();
  hear('other');
  await clock.advance(1000);
  expect(poll).not.toHaveBeenCalled();
});

test('a flood of hints makes one poll for each pause', async () => {
  const { clock, hear, poll } = await setUp();
  for (let ms = 0; ms < 4 * PAUSE_BETWEEN_POLLS_MS; ms++) {
    hear(`other-${ms}`);
    await clock.advance(1);
  }
  await clock.advance(1000);
  expect(poll).toHaveBeenCalledTimes(5);
});

test('a hint that comes during a regular poll makes another, but only after it', async () => {
  const { clock, connection, hear, poll } = await setUp();
  const answer = gate();
  poll.mockImplementationOnce(async (request) => {
    await answer.opened;
    return MemoryConnection.prototype.poll.call(connection, request);
  });
  await clock.advance(HOUR);
  hear('other');
  await clock.advance(1000);
  expect(poll).toHaveBeenCalledTimes(1);
  answer.open();
  await clock.advance(1000);
  expect(poll).toHaveBeenCalledTimes(2);
});
