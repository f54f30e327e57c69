import { type Liveness, toLiveness } from '../../core/machine/leases/liveness.js';
import type { Instance, RowsAt } from '../../core/store/task-store.js';
import { Loop } from '../runtime/loop.js';
import type { Runtime } from '../runtime/runtime.js';
import { probeOf } from '../runtime/test-probe.js';

const BEATS_PER_LEASE = 3;
/** However long the lease, an instance finds out this soon that it cannot write. */
const MAX_BEAT_MS = 10_000;
/** Keeps a short lease from making live instances look dead to each other. */
const MIN_LIVE_MS = 1000;
/** How much of a heartbeat's time we count on, since clocks run at different speeds. */
const SURE_SHARE = 0.9;

/** Shows the others that this instance is live, and knows when their own silence proves nothing. */
export class Heartbeat {
  readonly instance: Instance;
  private readonly loop: Loop;
  private readonly liveMs: number;
  private beating?: Promise<void>;
  private isBeating = false;
  private hasMissedBeat = false;
  private hasLeft = false;
  private surelyLiveUntil = -Infinity;
  private lapsedAt = -Infinity;
  private outageAt = -Infinity;

  /** @param onBeat `wasLive` is false if others may have taken this instance for dead. */
  constructor(
    private readonly runtime: Runtime,
    private readonly onBeat: (wasLive: boolean) => void,
  ) {
    const { bootId, instanceId } = runtime.actor;
    const [startedAt, hasOnFailure] = [
      Math.floor(runtime.clock.now()),
      runtime.hooks.onFailure !== undefined,
    ];
    this.instance = { id: bootId, name: instanceId, startedAt, handlers: [], hasOnFailure };
    this.liveMs = Math.max(runtime.settings.leaseMs, MIN_LIVE_MS);
    this.loop = new Loop(runtime, Math.min(this.liveMs / BEATS_PER_LEASE, MAX_BEAT_MS), () => this.beat());
  }

  /** An instance without tasks takes a while to its first beat, and should see itself meanwhile. */
  get isUnsent(): boolean {
    return !this.isBeating && !this.hasLeft;
  }

  /** Call it before the first beat, since later ones only extend the instance's time. */
  addHandler(name: string): void {
    this.instance.handlers.push(name);
  }

  /** Also for an instance without tasks, which has no other way to learn that the store takes no writes. */
  start(): void {
    this.loop.start();
  }

  /** Resolves once this instance has shown itself. */
  async join(): Promise<void> {
    if (!this.isBeating) await this.beat();
    this.start();
  }

  /** Beats now if the last beat failed. */
  async makeUp(): Promise<void> {
    if (this.hasMissedBeat && !this.hasLeft) await this.beat();
  }

  async leave(): Promise<void> {
    this.hasLeft = true;
    await this.loop.stop();
    // Whoever asked for the beat hears of its failure.
    await this.beating?.catch(() => {});
    if (!this.isBeating) return;
    this.isBeating = false;
    await this.runtime.store.leave(this.instance.id);
  }

  /** What kept us from writing may have silenced the others too. */
  noteOutage(): void {
    this.outageAt = this.time();
  }

  /** The live instances. `undefined` after a lapse of our own, which others may share. */
  async readInstances(): Promise<RowsAt<Instance> | undefined> {
    const live = await this.runtime.store.liveInstances();
    const isListed = live.rows.some(({ id }) => id === this.instance.id);
    return (this.isBeating && !isListed) || this.time() < this.lapsedAt + this.liveMs ? undefined : live;
  }

  /** The same, for taking a declaration over. */
  async readLiveness(): Promise<Liveness | undefined> {
    const live = await this.readInstances();
    return live && toLiveness(live);
  }

  /** The same for saying that a task has no instance, which must also wait for a beat of the slowest. */
  async readSettledLiveness(): Promise<Liveness | undefined> {
    const liveness = await this.readLiveness();
    const calmFrom = Math.max(this.lapsedAt, this.outageAt) + MAX_BEAT_MS + this.runtime.settings.deadlineMs;
    return this.time() < calmFrom ? undefined : liveness;
  }

  /** Calls that come together share one beat. */
  private beat(): Promise<void> {
    return (this.beating ??= this.sendBeat().finally(() => (this.beating = undefined)));
  }

  private async sendBeat(): Promise<void> {
    const { store, clock } = this.runtime;
    const time = (): number => this.time() - (probeOf(clock)?.restedMs() ?? 0);
    const sentAt = time();
    try {
      // The store tells of a lapse only once, and that reply can be lost, so we also count.
      const wasLive = (await store.heartbeat(this.instance, this.liveMs)) && time() < this.surelyLiveUntil;
      this.surelyLiveUntil = sentAt + this.liveMs * SURE_SHARE;
      const hasLapsed = this.isBeating && !wasLive;
      if (hasLapsed) this.lapsedAt = this.time();
      this.isBeating = true;
      this.hasMissedBeat = false;
      this.onBeat(!hasLapsed);
    } catch (error) {
      this.hasMissedBeat = true;
      this.noteOutage();
      throw error;
    }
  }

  private time(): number {
    return this.runtime.clock.monotonic();
  }
}
