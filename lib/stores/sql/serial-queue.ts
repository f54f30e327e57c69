/** Runs steps one at a time, in the order that they were added. A step that fails does not stop the later ones. */
export class SerialQueue {
  private last: Promise<unknown> = Promise.resolve();

  add<T>(step: () => T | Promise<T>): Promise<T> {
    const result = this.last.then(step);
    this.last = result.catch(() => {});
    return result;
  }

  /** Resolves once the steps that were added so far have ended. */
  async drained(): Promise<void> {
    await this.last;
  }
}
