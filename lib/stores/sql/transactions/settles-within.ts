import { withDeadline } from '../../../core/deadline.js';

/** Whether `work` resolves or rejects in that time. It goes on either way, and its rejection counts as handled. */
export function settlesWithin(work: Promise<unknown>, ms: number): Promise<boolean> {
  return withDeadline(Promise.allSettled([work]), ms).then(
    () => true,
    () => false,
  );
}
