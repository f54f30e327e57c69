import { expect, test } from '@jest/globals';
import { layOut } from '../../lib/dashboard/ui/task/plot-layout.js';

const at = (seconds: number) => new Date(seconds * 1000);
const run = (instanceId: string, from: number, to?: number): any => ({
  instanceId,
  status: to === undefined ? 'running' : 'succeeded',
  startedAt: at(from),
  finishedAt: to === undefined ? undefined : at(to),
});

test('a run is drawn in the lane of its instance, at its time and as tall as it was long', () => {
  const { lanes } = layOut([run('b', 80), run('a', 50, 55), run('b', 0, 10)], at(100));
  expect(lanes).toMatchObject([
    { name: 'a', marks: [{ left: 0.5, width: 0.05, height: 0.25 }] },
    {
      name: 'b',
      marks: [
        { left: 0.8, width: 0.2, height: 1 },
        { left: 0, width: 0.1, height: 0.5 },
      ],
    },
  ]);
});

test('a gap is drawn at its ticks, not when it was recorded, and in no lane of an instance', () => {
  const gap: any = {
    status: 'skipped',
    instanceId: 'b',
    startedAt: at(99),
    scheduledAt: at(0),
    until: at(50),
  };
  const { lanes, gaps } = layOut([run('a', 99, 100), gap], at(200));
  expect(gaps).toMatchObject([{ left: 0, width: 0.5 }]);
  expect(lanes.map(({ name }) => name)).toEqual(['a']);
});

test('instances beyond the newest five share a lane, and no run is left out', () => {
  const runs = Array.from({ length: 9 }, (_, index) => run(`pod-${index}`, 100 - index, 101 - index));
  const { lanes } = layOut(runs, at(200));
  expect(lanes.map(({ name }) => name)).toEqual(['pod-0', 'pod-1', 'pod-2', 'pod-3', 'pod-4', '4 others']);
  expect(lanes.flatMap(({ marks }) => marks)).toHaveLength(9);
});

test('a single run of no length has a place', () => {
  expect(layOut([run('a', 5, 5)], at(9)).lanes[0].marks).toMatchObject([{ left: 0, width: 0, height: 0 }]);
});
