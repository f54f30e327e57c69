import { subscribe, unsubscribe } from '../../core/machine/chains/feed.js';
import { loadOwed, takeSuccesses } from '../../core/machine/chains/following.js';
import type { Notice } from '../../core/machine/draft.js';
import { isTaskLockError } from '../../core/task-lock.error.js';
import type { Feed } from '../../core/views/chain-state.js';
import { quote, toRunError } from '../../core/text.js';
import type { DeclaredTask } from '../run/declared-task.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';
import { type FeedPosition, readFeed, readNewest, readOldest, trimFeed } from '../store/feeds.js';

const RETRY_MS = 5000;
const TRIM_EVERY_MS = 5000;
/**
 * How many waiting successes are read at once. It is small because, with large results, the follower's row has room for
 * only one, and the others are then read again.
 */
const OWED_PER_READ = 10;

type Succeeded = Extract<Notice, { type: 'succeeded' }>;

interface Upstream {
  key: string;
  /** By the key of each follower: how far we know it to have got. */
  taken: Map<string, FeedPosition>;
  /**
   * The number of the feed's last success, as the poll gave it when all followers were last brought up to date.
   * Clearing it makes the next poll do that again.
   */
  version?: number;
  isCatchingUp?: boolean;
  retryAt?: number;
  /** When to delete the successes that all followers have taken. Absent if none has been taken since the last time. */
  trimAt?: number;
}

export interface FollowerParts {
  runtime: Runtime;
  batcher: Batcher;
  hosted(key: string): DeclaredTask | undefined;
  claimNow(key: string): void;
}

/**
 * An upstream task stores each success in its feed. This copies them into the rows of the followers that this instance
 * has.
 */
export class Followers {
  private readonly upstreams = new Map<string, Upstream>();
  /** The followers for which waiting successes are being read from the feed. */
  private readonly loading = new Set<string>();
  private stopped = false;

  constructor(private readonly parts: FollowerParts) {}

  /** The upstreams that the poll has to look at. */
  watchedKeys(): string[] {
    for (const upstream of this.upstreams.values()) {
      if (this.followersOf(upstream).length === 0) this.upstreams.delete(upstream.key);
    }
    return [...this.upstreams.keys()];
  }

  stop(): void {
    this.stopped = true;
    this.upstreams.clear();
  }

  /**
   * Subscribes a follower to its upstream. Once that is stored, the follower gets every later success. Never rejects:
   * after a failure the next poll tries again.
   */
  async onDeclared({ key, declaration: { follows } }: DeclaredTask): Promise<void> {
    if (follows === undefined || this.stopped) return;
    const upstream: Upstream = this.upstreams.get(follows) ?? { key: follows, taken: new Map() };
    this.upstreams.set(follows, upstream);
    upstream.taken.set(key, { cursor: -1 });
    upstream.version = undefined;
    await this.guarded(upstream, async () => this.handOver(upstream, await this.subscribe(upstream)));
  }

  onPoll(versions: ReadonlyMap<string, number>): void {
    const now = this.parts.runtime.clock.monotonic();
    for (const upstream of this.upstreams.values()) {
      const version = versions.get(upstream.key);
      // A missing feed is handled at every poll, because it may have been created and deleted again since the last one.
      const hasNews = version === undefined || version !== upstream.version;
      if (hasNews && !upstream.isCatchingUp && now >= (upstream.retryAt ?? now))
        void this.catchUp(upstream, version);
      if (now >= (upstream.trimAt ?? Infinity)) void this.trim(upstream);
    }
  }

  /** Hands on a success that this instance has recorded itself, without waiting for a poll. */
  onSuccess(key: string, notice: Succeeded): void {
    const upstream = this.upstreams.get(key);
    if (upstream) void this.guarded(upstream, () => this.handOver(upstream, notice.feed, notice));
  }

  /**
   * Copies the next waiting successes from the feed into a follower's row, which has run out of them. If that fails,
   * the row stays due, and its next write asks for them again.
   */
  onOwed(key: string, { upstream: upstreamKey, first, last }: Extract<Notice, { type: 'owed' }>): void {
    const { runtime, batcher } = this.parts;
    const upstream = this.upstreams.get(upstreamKey);
    if (!upstream?.taken.has(key) || this.loading.has(key)) return;
    this.loading.add(key);
    void this.guarded(upstream, async () => {
      const reading = readOldest(runtime.store, upstreamKey, first, last, OWED_PER_READ);
      const page = await this.reported(reading).finally(() => this.loading.delete(key));
      await batcher.submit({ key, step: (draft) => loadOwed(draft, upstreamKey, page) });
      this.trimSoon(upstream);
    });
  }

  /**
   * Unsubscribes a task that no longer follows. If that fails, the upstream goes on storing successes, which expire
   * unread.
   */
  onUnfollowed(key: string, upstream: string): void {
    this.parts.batcher.submit({ key: upstream, step: (draft) => unsubscribe(draft, key) }).catch(() => {});
  }

  private async catchUp(upstream: Upstream, version: number | undefined): Promise<void> {
    const { runtime } = this.parts;
    upstream.isCatchingUp = true;
    // This is set before the work, so that a follower which is declared meanwhile can clear it again.
    upstream.version = version;
    await this.guarded(upstream, async () => {
      // The feed is read without a lock, so that followers never delay the upstream's own claims.
      const feed = await this.reported(readFeed(runtime.store, upstream.key));
      const isListed = this.followersOf(upstream).every((key) => feed?.followers.includes(key));
      await this.handOver(upstream, isListed ? feed : await this.subscribe(upstream));
    });
    upstream.isCatchingUp = false;
  }

  private async subscribe(upstream: Upstream): Promise<Feed | undefined> {
    const followers = this.followersOf(upstream);
    if (followers.length === 0) return undefined;
    const reply = await this.parts.batcher.submit({
      key: upstream.key,
      create: true,
      step: (draft) => followers.map((key) => subscribe(draft, key)).at(-1),
    });
    if (typeof reply === 'object') return reply.answer;
    upstream.version = undefined;
    return undefined;
  }

  /** @param own The feed's last success, if this instance has just recorded it. */
  private async handOver(upstream: Upstream, feed: Feed | undefined, own?: Succeeded): Promise<void> {
    if (!feed || this.stopped) return;
    const positionOf = (key: string): FeedPosition => upstream.taken.get(key)!;
    const isAt = (key: string, cursor: number, cursorAt?: number): boolean =>
      positionOf(key).cursor === cursor && positionOf(key).cursorAt === cursorAt;
    const behind = this.followersOf(upstream).filter((key) => !isAt(key, feed.last, feed.lastAt));
    if (behind.length === 0) return;
    const [hindmost] = behind.map(positionOf).sort((a, b) => a.cursor - b.cursor);
    const page =
      own && behind.every((key) => isAt(key, feed.last - 1, own.previousAt))
        ? { first: feed.last, last: feed.last, successes: [own.success] }
        : await this.reported(readNewest(this.parts.runtime.store, upstream.key, feed, hindmost));
    const results = await Promise.allSettled(
      behind.map(async (key) => {
        const reply = this.parts.batcher.submit({
          key,
          step: (draft) => takeSuccesses(draft, upstream.key, feed, page),
        });
        // Asking now puts the follower's claim into the same commit as its new success.
        if (own) this.parts.claimNow(key);
        if (typeof (await reply) === 'object')
          upstream.taken.set(key, { cursor: feed.last, cursorAt: feed.lastAt });
      }),
    );
    // One follower's trouble is logged under its own key, and must not slow down the others.
    if (results.some(({ status }) => status === 'rejected')) upstream.version = undefined;
    this.trimSoon(upstream);
  }

  private trimSoon(upstream: Upstream): void {
    upstream.trimAt ??= this.parts.runtime.clock.monotonic() + TRIM_EVERY_MS;
  }

  /**
   * Deletes the successes that all followers have. If that fails, the next success brings another try, and whatever is
   * left expires.
   */
  private async trim(upstream: Upstream): Promise<void> {
    upstream.trimAt = undefined;
    const hasMore = await this.reported(trimFeed(this.parts.runtime.store, upstream.key)).catch(() => false);
    if (hasMore) upstream.trimAt = 0;
  }

  /** Reports a failed read as a store error. The batcher does that only for writes. */
  private reported<T>(reading: Promise<T>): Promise<T> {
    return reading.catch((error: unknown) => {
      throw this.parts.runtime.reportStoreError(error);
    });
  }

  private async guarded(upstream: Upstream, work: () => Promise<void>): Promise<void> {
    const { runtime } = this.parts;
    try {
      await work();
      upstream.retryAt = undefined;
    } catch (error) {
      upstream.version = undefined;
      if (isTaskLockError(error, 'STORE_UNAVAILABLE') || this.stopped) return;
      if (upstream.retryAt === undefined)
        runtime.hooks.warn(`Task ${quote(upstream.key)} cannot be followed. ${toRunError(error).message}`);
      upstream.retryAt = runtime.clock.monotonic() + RETRY_MS;
    }
  }

  /** The keys of this instance's followers of the upstream. Forgets any that the instance no longer has. */
  private followersOf({ key: upstream, taken }: Upstream): string[] {
    for (const key of taken.keys())
      if (this.parts.hosted(key)?.declaration.follows !== upstream) taken.delete(key);
    return [...taken.keys()];
  }
}
