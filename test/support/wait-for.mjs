import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Asks until `condition` gives something truthy, and resolves to that. An error from it is not retried.
 *
 * @template T
 * @param {() => T | Promise<T>} condition
 * @param {string} what completes "Waited for …"
 * @returns {Promise<NonNullable<T>>}
 */
export async function waitFor(condition, what, { timeoutMs = 60_000, intervalMs = 25 } = {}) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const isLastTry = performance.now() > deadline;
    const value = await condition();
    if (value) return value;
    if (isLastTry) throw new Error(`Waited ${timeoutMs} ms for ${what}`);
    await sleep(intervalMs);
  }
}
