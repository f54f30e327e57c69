// What d00a857 left in its users' stores must open whole, and its work must go on.
import { afterEach, describe, expect, it } from '@jest/globals';
import type { TaskEvent, TaskRun } from 'nestjs-task-lock';
import { describeOn } from '../../support/servers.js';
import { waitFor } from '../../support/wait.js';
import type { Dumpable } from './dumpable.js';
import { closeAll, connect, openDump, readDumpFile, STORES } from './places.js';
import { BACKFILL, describeTasks, HELD, INPUT, LATE_TICK, OVERRIDE, TASKS } from './stories/d00a857.js';

const RELEASE = 'd00a857';
const expected = JSON.parse(readDumpFile(RELEASE, 'expected.json'));

afterEach(closeAll);

/** An instance that has all of the story's tasks, and notes what it runs. */
async function startOn(place: Dumpable) {
  const { app, tasks } = await connect(place);
  const runs: TaskRun[] = [];
  const events: TaskEvent[] = [];
  tasks.events.subscribe((event) => events.push(event));
  for (const [key, options] of Object.entries(TASKS))
    await tasks.register(key, (run) => runs.push(run), options);
  await app.init();

  const firstRun = (key: string) => waitFor(() => runs.find((run) => run.key === key), `a run of ${key}`);
  const firstEnd = (key: string) =>
    waitFor(() => events.find((event) => event.type === 'finished' && event.key === key), `an end of ${key}`);
  return { tasks, runs, events, firstRun, firstEnd };
}

describeOn(STORES, (name) => {
  describe('the dump of d00a857', () => {
    it('opens with every task, setting and record as its own release showed them', async () => {
      const { tasks } = await connect(await openDump(name, RELEASE));
      expect(await describeTasks(tasks)).toEqual(expected.tasks);
    });

    it('goes on from where it stopped', async () => {
      const { tasks, runs, events, firstRun } = await startOn(await openDump(name, RELEASE));
      expect(await firstRun('triggered')).toMatchObject({ id: expected.triggerId, input: INPUT });
      expect(await firstRun('retrying')).toMatchObject({
        attempt: 2,
        scheduledAt: new Date('2025-01-01T00:00Z'),
      });

      const takeover = await firstRun(HELD);
      expect(takeover.attempt).toBe(2);
      expect(takeover.fencingToken).toBeGreaterThan(expected.fencingToken);
      const lost = expect.objectContaining({ id: expected.tasks[HELD].history[0].id, status: 'lost' });
      expect(events).toContainEqual(expect.objectContaining({ type: 'finished', record: lost }));

      const timeIn = (timeZone: string, run: TaskRun) =>
        run.scheduledAt.toLocaleTimeString('en-GB', { timeZone });
      const daily = await firstRun('scheduled');
      expect(timeIn(TASKS.scheduled.timeZone, daily)).toBe('05:00:00');
      expect(daily.lastSuccessAt).toEqual(new Date(expected.tasks.scheduled.lastSuccessAt));
      expect(timeIn(OVERRIDE.timeZone, await firstRun('overridden'))).toBe('04:30:00');

      expect((await tasks.get('paused')).paused).toBe(true);
      expect(runs.map(({ key }) => key)).not.toContain('paused');
    });

    it("runs a trigger's retry with its input and time, once the task is resumed", async () => {
      const { tasks, firstRun } = await startOn(await openDump(name, RELEASE));
      expect(await tasks.get('retrying-trigger')).toMatchObject({ paused: true, pending: [{ attempt: 2 }] });
      await tasks.resume('retrying-trigger');
      expect(await firstRun('retrying-trigger')).toMatchObject({ attempt: 2, ...BACKFILL });
    });

    it('does not retry a lost run whose tick or trigger had a late success', async () => {
      const { runs, firstRun, firstEnd } = await startOn(await openDump(name, RELEASE));
      const notRetried = { record: { status: 'lost', attempt: 2 }, willRetry: false };
      expect(await firstEnd('late-trigger')).toMatchObject(notRetried);
      expect(await firstEnd('late-tick')).toMatchObject(notRetried);
      expect(+(await firstRun('late-tick')).scheduledAt).toBeGreaterThan(+LATE_TICK);
      expect(runs.map(({ key }) => key)).not.toContain('late-trigger');
    });

    // Only `triggerId` tells the two triggers apart.
    it("retries a lost run when the late success was another trigger's", async () => {
      const { firstRun, firstEnd } = await startOn(await openDump(name, RELEASE));
      expect(await firstEnd('late-other-trigger')).toMatchObject({ willRetry: true });
      expect(await firstRun('late-other-trigger')).toMatchObject({ attempt: 2, input: 'second' });
    });
  });
});
