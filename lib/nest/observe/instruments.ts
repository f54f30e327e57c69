import type { Counter, Histogram, Meter, ObservableGauge } from '@opentelemetry/api';

/** In seconds. The SDK's own boundaries are made for milliseconds. */
const BOUNDARIES = [0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60, 300, 900, 3600];

export interface Instruments {
  runs: Counter;
  duration: Histogram;
  startDelay: Histogram;
  skippedTicks: Counter;
  storeErrors: Counter;
  lastSuccess: ObservableGauge;
  poolActive: ObservableGauge;
  poolQueued: ObservableGauge;
}

export function createInstruments(meter: Meter): Instruments {
  const counter = (name: string, unit: string, description: string): Counter =>
    meter.createCounter(`task_lock.${name}`, { unit, description });
  const gauge = (name: string, unit: string, description: string): ObservableGauge =>
    meter.createObservableGauge(`task_lock.${name}`, { unit, description });
  const seconds = (name: string, description: string): Histogram =>
    meter.createHistogram(`task_lock.${name}`, {
      unit: 's',
      description,
      advice: { explicitBucketBoundaries: BOUNDARIES },
    });
  return {
    runs: counter('runs', '{run}', 'Runs that have ended.'),
    duration: seconds('run.duration', 'How long runs took.'),
    startDelay: seconds('run.start_delay', 'From a tick to the start of its first attempt.'),
    skippedTicks: counter('skipped_ticks', '{tick}', 'Ticks that did not run.'),
    storeErrors: counter('store_errors', '{error}', 'Calls to the task store that failed.'),
    lastSuccess: gauge('last_success', 's', 'When the last successful run started, since the epoch.'),
    poolActive: gauge('pool.active', '{item}', 'Work that a pool is running.'),
    poolQueued: gauge('pool.queued', '{item}', 'Work that waits in a pool.'),
  };
}
