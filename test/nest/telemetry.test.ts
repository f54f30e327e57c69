import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { context, metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { currentRun, ExclusiveCron, TaskHandler, WorkerPool } from 'nestjs-task-lock';
import { changedDependency } from '../support/dependencies.js';
import { boot, clock, gate, HOUR, jobs, logs, MINUTE, START, store } from './app.js';

const spans = new InMemorySpanExporter();
const tracer = trace.getTracer('app');
const spanNamed = (name: string) => spans.getFinishedSpans().find((span) => span.name === name);
let meters: MeterProvider;

beforeAll(() => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }),
  );
});

afterEach(async () => {
  spans.reset();
  await meters?.shutdown();
  meters = undefined;
  metrics.disable();
});

/** Starts the SDK, and returns a function that collects the points of one metric. */
function startMetrics() {
  const exporter = new InMemoryMetricExporter(AggregationTemporality.DELTA);
  const reader = new PeriodicExportingMetricReader({ exporter, exportIntervalMillis: HOUR });
  metrics.setGlobalMeterProvider((meters = new MeterProvider({ readers: [reader] })));
  return async () => {
    exporter.reset();
    await reader.forceFlush();
    const all = exporter.getMetrics().flatMap((each) => each.scopeMetrics.flatMap((scope) => scope.metrics));
    return Object.fromEntries(
      all.map(({ descriptor, dataPoints }) => [
        descriptor.name.replace('task_lock.', ''),
        dataPoints.map(({ attributes, value }) => ({ ...attributes, value })),
      ]),
    );
  };
}

const everyMinute = (body?: () => unknown) => ({
  providers: [jobs([ExclusiveCron('job', { everyMs: MINUTE })], body)],
});

describe('spans', () => {
  test("a tick starts a trace of its own, and the job's spans nest under it", async () => {
    let id: string;
    const job = everyMinute(async () => {
      await clock.sleep(10);
      id = currentRun().id;
      tracer.startSpan('query').end();
    });
    await tracer.startActiveSpan('boot', (span) => boot(job).finally(() => span.end()));
    await clock.advance(MINUTE + 10);
    const run = spanNamed('task job');
    expect(run.parentSpanContext).toBeUndefined();
    expect(spanNamed('query').parentSpanContext.spanId).toBe(run.spanContext().spanId);
    expect(run.status.code).toBe(SpanStatusCode.UNSET);
    expect(run.attributes).toEqual({
      'task.key': 'job',
      'task.run.id': id,
      'task.run.attempt': 1,
      'task.run.scheduled_at': '2030-01-01T00:01:00.000Z',
      'task.status': 'succeeded',
    });
  });

  test('the hand-over of a task that keeps running is no error, in its span or its metric', async () => {
    const collect = startMetrics();
    const { app, manager } = await boot();
    const job = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    await manager.register('feed', job, { keepRunning: true });
    await clock.advance(0);
    await app.close();
    const { status, attributes } = spanNamed('task feed');
    expect([status.code, attributes['task.status']]).toEqual([SpanStatusCode.UNSET, 'cancelled']);
    const points = JSON.stringify(await collect());
    expect(points).toContain('"task.status":"cancelled"');
    expect(points).not.toContain('error.type');
  });

  test("a direct call joins its caller's trace, and a one-off key is not in the name", async () => {
    const { locks } = await boot();
    await tracer.startActiveSpan('request', (span) =>
      locks.runExclusive('user:7', () => {}).finally(() => span.end()),
    );
    expect(spanNamed('task').parentSpanContext.spanId).toBe(spanNamed('request').spanContext().spanId);
    expect(spanNamed('task').attributes['task.key']).toBe('user:7');
  });

  test.each([
    [new Error('no'), 'no'],
    [undefined, 'undefined'],
  ])('a job that throws %s marks its span', async (thrown, message) => {
    await boot(everyMinute(() => Promise.reject(thrown)));
    await clock.advance(MINUTE);
    expect(spanNamed('task job')).toMatchObject({
      status: { code: SpanStatusCode.ERROR, message },
      attributes: { 'task.status': 'failed' },
      events: [{ name: 'exception' }],
    });
  });

  test('the span of a job that heeds a timeout gives its reason', async () => {
    const { locks } = await boot();
    const job = ({ signal }) => sleep(60 * MINUTE, undefined, { signal });
    void locks.runExclusive('job', job, { timeoutMs: MINUTE }).catch(() => {});
    await clock.advance(2 * MINUTE);
    expect(spanNamed('task')).toMatchObject({
      status: { message: expect.stringContaining('timeoutMs') },
      events: [{ attributes: { 'exception.type': 'TaskLockError' } }],
    });
  });
});

test("an SDK that no longer leaves out the store's calls is named at boot, and stops nothing", async () => {
  await boot();
  expect([logs, spans.getFinishedSpans()]).toEqual([[], []]);
  const prototype = Object.getPrototypeOf(trace.getTracer('any'));
  const { startSpan } = prototype;
  const deaf = jest.spyOn(prototype, 'startSpan').mockImplementation(function (name, options) {
    return startSpan.call(this, name, options);
  });
  await boot().finally(() => deaf.mockRestore());
  expect(logs).toEqual([changedDependency('@opentelemetry/sdk-trace-base', 'may start a trace').message]);
  expect(spans.getFinishedSpans()).toEqual([]);
});

describe('error.type', () => {
  const heedsSignal = ({ signal }) => sleep(HOUR, undefined, { signal });
  test.each([
    [undefined, () => {}],
    ['RangeError', () => Promise.reject(new RangeError('user 7'))],
    ['_OTHER', () => Promise.reject('user 7')],
    ['INPUT_TOO_LARGE', (run) => run.setResult('x'.repeat(20_000))],
    ['timed-out', heedsSignal],
  ])('is %s on both the span and the duration', async (type, job) => {
    const collect = startMetrics();
    const { locks } = await boot();
    void locks.runExclusive('job', job, { timeoutMs: MINUTE }).catch(() => {});
    await clock.advance(2 * MINUTE);
    expect(spanNamed('task').attributes['error.type']).toBe(type);
    expect((await collect())['run.duration'].map((point) => point['error.type'])).toEqual([type]);
  });
});

describe('metrics', () => {
  test('count runs by outcome, and give their duration, their delay and skipped ticks', async () => {
    const collect = startMetrics();
    let count = 0;
    const { manager } = await boot(
      everyMinute(() => (count++ ? Promise.reject(new Error('no')) : clock.sleep(90_000))),
    );
    await clock.advance(3 * MINUTE);
    await manager.trigger('job', { scheduledAt: new Date(clock.now() - 7000) });
    await clock.advance(1000);
    expect(await collect()).toMatchObject({
      runs: [
        { 'task.key': 'job', 'task.status': 'succeeded', value: 1 },
        { 'task.key': 'job', 'task.status': 'failed', value: 2 },
      ],
      'run.duration': [{ value: { sum: 90 } }, { value: { sum: 0 } }],
      'run.start_delay': [{ 'task.key': 'job', value: { count: 3, sum: 7 } }],
      skipped_ticks: [{ 'task.key': 'job', 'task.skip_reason': 'overlap', value: 1 }],
    });
  });

  test('give all one-off keys one label, even when the SDK starts after the app', async () => {
    const { locks } = await boot();
    const collect = startMetrics();
    for (let user = 0; user < 20; user++) await locks.runExclusive(`user:${user}`, () => {});
    const { runs, last_success } = await collect();
    expect(runs).toEqual([{ 'task.key': '_other', 'task.status': 'succeeded', value: 20 }]);
    expect(last_success).toBeUndefined();
  });

  test.each([0, 60])(
    'give the last success on an instance that never ran the task, beside %d others',
    async (others) => {
      const { app } = await boot(everyMinute());
      await clock.advance(MINUTE);
      await app.close();
      const collect = startMetrics();
      const { manager } = await boot(everyMinute());
      for (let other = 0; other < others; other++) await manager.register(`other-${other}`, () => {});
      const { last_success } = await collect();
      expect(last_success[0]).toEqual({ 'task.key': 'job', value: (START + MINUTE) / 1000 });
      expect(last_success.slice(1).map(({ value }) => value)).toEqual(Array(others).fill(0));
    },
  );

  test("give each pool's load", async () => {
    const collect = startMetrics();
    const { app } = await boot({ options: { pool: { concurrency: 2 } } });
    const held = gate();
    const work = Array.from({ length: 5 }, () => app.get(WorkerPool).run(held.work));
    await held.begun;
    const points = await collect();
    held.finish();
    await Promise.all(work);
    expect(points['pool.active']).toEqual([{ 'pool.name': 'default', value: 2 }]);
    expect(points['pool.queued']).toEqual([{ 'pool.name': 'default', value: 3 }]);
  });

  test('count store errors, and are still exported while the store is down', async () => {
    const collect = startMetrics();
    const { manager } = await boot(everyMinute());
    store.down = true;
    await manager.health();
    expect((await collect()).store_errors).toEqual([{ value: 1 }]);
  });
});

test("stored tasks go by their handler's name, and their keys are only attributes of spans", async () => {
  const collect = startMetrics();
  const report = jobs([TaskHandler('report', { catchUp: 'none' })], () => clock.sleep(90_000));
  const { manager } = await boot({ providers: [report] });
  for (const key of ['report:1', 'report:2'])
    await manager.schedule(key, { handler: 'report', everyMs: MINUTE });
  await clock.advance(2 * MINUTE + 1000);
  // Its run ends with no stored task left to name the handler.
  await manager.unschedule('report:2');
  await clock.advance(40_000);
  expect(await collect()).toMatchObject({
    runs: [{ 'task.key': 'report', 'task.status': 'succeeded', value: 2 }],
    'run.start_delay': [{ 'task.key': 'report', value: { count: 2 } }],
    skipped_ticks: [{ 'task.key': 'report', 'task.skip_reason': 'overlap', value: 2 }],
  });
  const named = spans
    .getFinishedSpans()
    .map(({ name, attributes }) => [name, attributes['task.handler'], attributes['task.key']]);
  expect(named.sort()).toEqual(['report:1', 'report:2'].map((key) => ['task report', 'report', key]));
});
