import { map, Observable, type Observer, type Operator, Subscriber, type Subscription } from 'rxjs';
import { dependencyChanged } from '../../core/dependency-change.js';

/**
 * RxJS throws a subscriber's error again from a timer, which ends the process. This hands it to `onError`
 * instead, also at the end of a `pipe`.
 */
export class GuardedObservable<T> extends Observable<T> {
  constructor(
    source: Observable<T>,
    private readonly onError: (error: unknown) => void,
  ) {
    super((subscriber) => source.subscribe(subscriber));
  }

  /** Every operator of RxJS 7 builds its result here. */
  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return new GuardedObservable(super.lift(operator), this.onError);
  }

  override subscribe(
    first?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's own subscriber passes errors down the pipe.
    if (first instanceof Subscriber) return super.subscribe(first);
    const observer = typeof first === 'object' && first ? first : { next: first, error, complete };
    return super.subscribe({
      next: (value) => void this.guard(() => observer.next?.(value)),
      error: (cause) => void this.guard(() => (observer.error ? observer.error(cause) : this.onError(cause))),
      complete: () => void this.guard(() => observer.complete?.()),
    });
  }

  private async guard(callback: () => unknown): Promise<void> {
    try {
      await callback();
    } catch (error) {
      this.onError(error);
    }
  }
}

/** RxJS calls `lift` an internal detail. */
export function checkGuardedPipes(guarded: Observable<unknown>): void {
  if (guarded.pipe(map((value) => value)) instanceof GuardedObservable) return;
  throw dependencyChanged(
    'rxjs',
    'its operators are built in another way, so an error in a subscriber to TaskManager.events would end the process',
  );
}
