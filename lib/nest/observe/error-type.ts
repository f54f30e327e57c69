import type { RunError, RunRecord, RunStatus } from '../../core/run.types.js';

/** A task that keeps running ends so at each deploy, which is no error. */
export function isHandOver({ origin, status }: RunRecord): boolean {
  return origin === 'keep-running' && status === 'cancelled';
}

/** OpenTelemetry's attribute for the class of an error. It must have few values, and be the same on a span and its metric. */
export function errorTypeOf(status: RunStatus, error: RunError | undefined): { 'error.type'?: string } {
  if (status === 'succeeded') return {};
  if (status !== 'failed') return { 'error.type': status };
  if (!error?.name || error.name === 'NonError') return { 'error.type': '_OTHER' };
  return { 'error.type': error.name === 'TaskLockError' ? String(error.code) : error.name };
}
