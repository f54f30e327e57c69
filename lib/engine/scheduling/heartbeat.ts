import { type Liveness, toLiveness } from '../../core/machine/ticks/liveness.js';
import type { HandlerSettings } from '../../core/options/stored-options.js';
import type { Instance, RowsAt } from '../../core/store/task-store.js';
import { Loop } from '../runtime/loop.js';
import type { Runtime } from '../runtime/runtime.js';
import { probeOf } from '../runtime/test-probe.js';

const BEATS_PER_LEASE = 3;
/** However long the lease, an instance finds out this soon that it cannot write. */
const MAX_BEAT_MS = 10_000;
/** Keeps a short lease from making live instances look dead to each other. */
const MIN_LIVE_MS = 1000;
/**
 * A heartbeat marks the instance live for some time. We rely on only this share of it, since clocks run at different
 * speeds.
 */
const SURE_SHARE = 0.9;

/**
 * Tells the other instances that this one is live, and reads which of them are. An outage of the store stops every
 * instance's heartbeats, so for a while after one a missing instance is not taken for dead.
 */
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

  /** An instance without tasks sends its first beat only after a period. Until then the store does not list it. */
  get awaitsFirstBeat(): boolean {
    return !this.isBeating && !this.hasLeft;
  }

  /** Call it before the first beat, because later beats only extend the time for which the instance is live. */
  addHandler({ name, limits }: HandlerSettings): void {
    this.instance.handlers.push(name);
    if (limits) (this.instance.limits ??= []).push({ handler: name, ...limits });
  }

  /** An instance without tasks beats too, because it has no other way to learn that the store takes no writes. */
  start(): void {
    this.loop.start();
  }

  /** Resolves once the store lists this instance as live. */
  async join(): Promise<void> {
    if (!this.isBeating) await this.beat();
    this.start();
  }

  /** Beats now if the last beat failed. */
  async repeatMissedBeat(): Promise<void> {
    if (this.hasMissedBeat && !this.hasLeft) await this.beat();
  }

  async leave(): Promise<void> {
    this.hasLeft = true;
    await this.loop.stop();
    // A failure of this beat is reported by the code that started it.
    await this.beating?.catch(() => {});
    if (!this.isBeating) return;
    this.isBeating = false;
    await this.runtime.store.leave(this.instance.id);
  }

  /** Notes that a write has failed. The same cause may have stopped the heartbeats of other instances. */
  noteOutage(): void {
    this.outageAt = this.time();
  }

  /**
   * The live instances. Gives `undefined` if our own heartbeat has lately lapsed, because those of live instances may
   * have lapsed for the same reason.
   */
  async readInstances(): Promise<RowsAt<Instance> | undefined> {
    const live = await this.runtime.store.liveInstances();
    const isListed = live.rows.some(({ id }) => id === this.instance.id);
    return (this.isBeating && !isListed) || this.time() < this.lapsedAt + this.liveMs ? undefined : live;
  }

  /** The ids and handlers of `readInstances`, which decide whether a task's stored declaration may be replaced. */
  async readLiveness(): Promise<Liveness | undefined> {
    const live = await this.readInstances();
    return live && toLiveness(live);
  }

  /**
   * Like `readLiveness`, but for reporting that a task has no instance. After an outage it gives `undefined` until even
   * the instance with the longest period has had time to beat again.
   */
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
      // The store reports a lapse only once, and that reply can be lost. So we also time the gap between beats
      // ourselves.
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
