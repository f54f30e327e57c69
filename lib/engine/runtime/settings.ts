import { hostname } from 'node:os';
import { MIN_LEASE_MS } from '../../core/options/task-options.js';
import { cut } from '../../core/text.js';
import {
  DAY_MS,
  invalidOption,
  MAX_DURATION_MS,
  readBoolean,
  readDuration,
  readFields,
  readInteger,
  readText,
  toNumber,
} from '../../core/options/values.js';

export const ENGINE_OPTIONS = [
  'instanceId',
  'leaseMs',
  'pollMs',
  'maxConcurrentRuns',
  'shutdownTimeoutMs',
  'history',
] as const;

const MAX_INSTANCE_ID_LENGTH = 191;

export interface EngineSettings {
  instanceId: string;
  leaseMs: number;
  pollMs: number;
  maxConcurrentRuns: number;
  shutdownTimeoutMs: number;
  keepMs: number;
  /** Absent when history is off. */
  maxRecordsPerTask?: number;
  keepsInputs: boolean;
  /** Bounds each call to the store. */
  deadlineMs: number;
}

/** Checks the module options that concern the engine, and fills in the defaults. Ignores the others. */
export function resolveEngineSettings(
  options: Partial<Record<(typeof ENGINE_OPTIONS)[number], unknown>>,
): EngineSettings {
  const {
    instanceId = `${hostname().slice(0, 100)}:${process.pid}`,
    pollMs = 1000,
    maxConcurrentRuns = Infinity,
    shutdownTimeoutMs = 20_000,
    history = true,
  } = options;
  const leaseMs = readDuration(
    'leaseMs',
    options.leaseMs === undefined ? 30_000 : options.leaseMs,
    MIN_LEASE_MS,
  );
  return {
    instanceId: cut(readText('instanceId', instanceId, MAX_INSTANCE_ID_LENGTH), MAX_INSTANCE_ID_LENGTH),
    leaseMs,
    pollMs: readDuration('pollMs', pollMs, 10),
    maxConcurrentRuns:
      maxConcurrentRuns === Infinity ? Infinity : readInteger('maxConcurrentRuns', maxConcurrentRuns, 1),
    shutdownTimeoutMs: readDuration('shutdownTimeoutMs', shutdownTimeoutMs, 0),
    deadlineMs: Math.round(Math.min(5000, Math.max(500, leaseMs / 3))),
    ...readHistory(history),
  };
}

function readHistory(history: unknown): Pick<EngineSettings, 'keepMs' | 'maxRecordsPerTask' | 'keepsInputs'> {
  const isSwitch = typeof history !== 'object';
  const {
    keepDays = 14,
    maxPerTask = 1000,
    inputs = false,
  } = readFields('history', isSwitch ? {} : history, ['keepDays', 'maxPerTask', 'inputs']);
  const keepMs = Math.ceil(toNumber(keepDays) * DAY_MS);
  if (!(keepMs > 0 && keepMs <= MAX_DURATION_MS)) {
    throw invalidOption('history.keepDays', keepDays, 'a number of days above 0 and at most 3650');
  }
  const isOn = !isSwitch || readBoolean('history', history);
  return {
    keepMs,
    maxRecordsPerTask: isOn ? readInteger('history.maxPerTask', maxPerTask, 1) : undefined,
    keepsInputs: readBoolean('history.inputs', inputs),
  };
}
