import { Injectable } from '@nestjs/common';
import type { FailureInfo, RunRecord } from 'nestjs-task-lock';
import { postToReceiver } from '../post-to-receiver.js';

/** A job that keeps failing must not flood the channel. */
const MAX_ALERTS_IN_A_ROW = 3;

@Injectable()
export class AlertsService {
  /** For `onFailure`. One instance calls it, once the run has no retry left. What it throws is logged. */
  async send({ key, id, status, error }: RunRecord, { failuresInARow }: FailureInfo): Promise<void> {
    if (failuresInARow > MAX_ALERTS_IN_A_ROW) return;
    const text = `Run ${id} of ${key} ended as ${status}: ${error?.message}`;
    // Shutdown waits five seconds for it.
    const response = await postToReceiver('/alerts', { text }, AbortSignal.timeout(4_000));
    if (!response.ok) throw new Error(`The receiver answered ${response.status}.`);
  }
}
