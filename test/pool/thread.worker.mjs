import { threadId } from 'node:worker_threads';

export default function work({ action, value, shared }) {
  if (action === 'throw') throw new RangeError('Too large');
  if (action === 'exit') process.exit(3);
  if (action === 'crash') return new Promise(() => setImmediate(() => JSON.parse('{')));
  // Counts until the test raises the second number.
  if (action === 'spin') while (Atomics.load(shared, 1) === 0) Atomics.add(shared, 0, 1);
  return { doubled: value * 2, threadId };
}
