// A real store cannot be told the time. So a story is played on the memory store under a manual clock, and a real store
// is given the same writes afterwards. Only a released commit's code runs this, so it uses that commit's store contract.
import { ManualClock, MemoryTaskStore } from 'nestjs-task-lock/testing';

const SETTINGS = { deadlineMs: 5000, clock: new ManualClock(), warn: () => {} };

/** Repeats one write on a connection to a real store. */
export type Write = (connection: any) => Promise<unknown>;

const copy = (value: unknown) => JSON.parse(JSON.stringify(value));

function repeatChange(key: string, write: unknown): Write {
  return async (connection) => {
    const [status] = await connection.change([{ key, create: true }], () => write);
    if (status !== 'done') throw new Error(`The store did not take a write to ${key}`, { cause: status });
  };
}

/** A memory store that notes each write, as JSON would keep it. */
export async function recordedStore(clock: ManualClock) {
  const store: any = new MemoryTaskStore(clock);
  const memory = await store.connect(SETTINGS);
  const writes: Write[] = [];

  const change = memory.change.bind(memory);
  memory.change = (targets, decide) =>
    change(targets, (row, now) => {
      const write = decide(row, now);
      if (write) writes.push(repeatChange(row.key, copy(write)));
      return write;
    });
  for (const method of ['putRecords', 'trimHistory']) {
    const original = memory[method]?.bind(memory);
    memory[method] = (...request: unknown[]) => {
      const kept = copy(request);
      writes.push((connection) => connection[method](...kept));
      return original(...request);
    };
  }
  // Lets a holder ask for a fence, which SQL keeps in a table of its own.
  memory.transaction = (_fence, work) => work(undefined);
  return { store, memory, writes };
}

/** Has the store's own code lay the writes out. */
export async function replay(writes: Write[], store: any): Promise<void> {
  const connection = await store.connect(SETTINGS);
  try {
    for (const write of writes) await write(connection);
  } finally {
    await connection.close();
  }
}
