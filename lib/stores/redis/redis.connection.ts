import { performance } from 'node:perf_hooks';
import { toRunError } from '../../core/text.js';
import type { Backend } from '../compare-and-set/backend.js';
import { CompareAndSetConnection } from '../compare-and-set/compare-and-set.connection.js';
import { Subscription } from '../subscription.js';
import { HINT } from './redis-scripts.js';
import type { ScriptRunner } from './script-runner.js';
import type { Subscribe } from './subscriber.js';

/** Adds hints, by PUBLISH and SUBSCRIBE, to what every compare-and-set store can do. */
export class RedisConnection extends CompareAndSetConnection {
  private readonly closing = new AbortController();
  private subscription?: Subscription;

  constructor(
    backend: Backend,
    private readonly runner: ScriptRunner,
    private readonly subscribe?: Subscribe,
  ) {
    super(backend, () => performance.now());
  }

  async sendHint(senderId: string): Promise<void> {
    await this.runner.run(HINT, { senderId });
  }

  listenForHints(onHint: (senderId?: string) => void): void {
    const { subscribe } = this;
    if (!subscribe) return;
    this.subscription ??= new Subscription(async () => {
      const [channel] = (await this.runner.run(HINT)).values;
      await subscribe(channel!, this.closing.signal, onHint).catch((error: unknown) => {
        // The user lacks the right, or the server has no such command. Asking again would only fill its log.
        if (/NOPERM|unknown command/i.test(toRunError(error).message)) this.subscription?.stop();
      });
    });
  }

  override close(): Promise<void> {
    this.subscription?.stop();
    this.closing.abort();
    return super.close();
  }
}
