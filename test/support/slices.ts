import { setImmediate as nextTurn } from 'node:timers/promises';

/** Blocks the event loop like synchronous work, but leaves the CPU to other tests. */
export function blockFor(ms: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** One turn of the event loop follows each slice. */
export async function workInSlices(sliceMs: number, count: number, afterSlice?: () => void) {
  for (let slice = 0; slice < count; slice++) {
    await nextTurn();
    blockFor(sliceMs);
    afterSlice?.();
  }
}
