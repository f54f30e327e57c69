// During a `run.transaction`, our pings and our rollback share a pg client with the job's statements. pg 8 queues a
// query behind the one that is under way, but warns that it will stop doing so.
import { SerialQueue } from '../serial-queue.js';

interface Client {
  query(...args: unknown[]): unknown;
}

/** Such as a stream. pg hands it back at once, and it reports through events of its own. */
interface Submittable {
  submit: unknown;
  destroy?(error: unknown): void;
}

/**
 * Makes the client send its queries one at a time, in the order of the calls.
 *
 * @returns A function that waits for the last of them, and then leaves the client as it was.
 */
export function queueQueries(client: Client): () => Promise<void> {
  const own = Object.getOwnPropertyDescriptor(client, 'query');
  const query = client.query.bind(client);
  const queue = new SerialQueue();
  client.query = (...args) => {
    const sent = queue.add(() => query(...args));
    const submittable = (args[0] as Submittable | undefined)?.submit ? (args[0] as Submittable) : undefined;
    sent.catch((error: unknown) => submittable?.destroy?.(error));
    return submittable ?? sent;
  };
  return async () => {
    await queue.drained();
    if (own) Object.defineProperty(client, 'query', own);
    else Reflect.deleteProperty(client, 'query');
  };
}
