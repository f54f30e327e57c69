import { AppOwner, type Owner } from './owner.js';

/** Keeps the owner open until `work` settles, and hands it a failure that nobody looks at. */
export function own<T>(owner: Owner, work: Promise<T>): Promise<T> {
  return new OwnedPromise(owner, work);
}

/** A subclass, because `await` calls `then` only on a promise that is not a plain one. */
class OwnedPromise<T> extends Promise<T> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  readonly #owner: Owner;
  #isLookedAt = false;
  #takeBackFailure?: () => void;

  constructor(owner: Owner, work: Promise<T>) {
    super((resolve, reject) => void work.then(resolve, reject));
    this.#owner = owner;
    const release = owner.keepOpen();
    void super.then(release, (error: unknown) => {
      if (!this.#isLookedAt) this.#takeBackFailure = owner.fail(error);
      release();
    });
  }

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<Fulfilled = T, Rejected = never>(
    onFulfilled?: ((value: T) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    this.#isLookedAt = true;
    this.#takeBackFailure?.();
    const next = super.then(onFulfilled, onRejected);
    // In a run, `.then(markDone)` is part of the work, and passes a failure on without looking at it. Outside one,
    // shutdown must not wait for `.finally(() => app.close())`.
    return this.#owner.ended || this.#owner instanceof AppOwner ? next : own(this.#owner, next);
  }
}
