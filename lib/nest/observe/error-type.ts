import type { RunError, RunStatus } from '../../core/run.types.js';

/** OpenTelemetry's attribute for the class of an error. It must have few values, and be the same on a span and its metric. */
export function errorTypeOf(status: RunStatus, error: RunError | undefined): { 'error.type'?: string } {
  if (status === 'succeeded') return {};
  if (status !== 'failed') return { 'error.type': status };
  if (!error?.name || error.name === 'NonError') return { 'error.type': '_OTHER' };
  return { 'error.type': error.name === 'TaskLockError' ? String(error.code) : error.name };
}
