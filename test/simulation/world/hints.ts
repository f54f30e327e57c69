import type { Host } from './host.js';
import { Random } from './random.js';

type OnHint = (senderId?: string) => void;

/** A store's way to push, on which hints are lost and late at any time. No check may depend on one. */
export class Hints {
  /** False for a store that cannot push. */
  readonly exist: boolean;
  private readonly random: Random;
  private readonly lossRate: number;
  private readonly listeners = new Map<Host, OnHint>();

  constructor(seed: number) {
    this.random = new Random(-seed);
    this.exist = this.random.chance(0.4);
    this.lossRate = this.random.pick([0, 0.3, 0.9]);
  }

  listen(host: Host, onHint: OnHint) {
    this.listeners.set(host, onHint);
    this.deliver(host, onHint);
  }

  async send(senderId: string) {
    for (const [host, onHint] of this.listeners) this.deliver(host, onHint, senderId);
    if (this.random.chance(this.lossRate)) throw new Error('The hint got no answer.');
  }

  private deliver(host: Host, onHint: OnHint, senderId?: string) {
    const { random } = this;
    if (!host.alive || random.chance(this.lossRate)) return;
    host.after(random.between(0.6, random.pick([6, 6, 3000])), () => onHint(senderId));
  }
}
