interface Event {
  at: number;
  action(): unknown;
}

/** What an event returns if it ran no code of an app, so that there is no promise to wait for. */
export const NO_APP_CODE = Symbol('no app code');

/** Far more than any healthy seed needs. */
const MAX_EVENTS = 100_000;

/** Virtual time. It is the true time, and the store's. */
export class Timeline {
  events = 0;
  /** Latest first. There are seldom more than a few dozen. */
  private readonly queue: Event[] = [];

  constructor(public now: number) {}

  /** Events at the same instant keep their order. */
  after(delayMs: number, action: () => unknown) {
    const { queue } = this;
    const event = { at: this.now + delayMs, action };
    let index = queue.length;
    for (; index > 0 && queue[index - 1].at <= event.at; index--) queue[index] = queue[index - 1];
    queue[index] = event;
  }

  /** Plays events until none is left. As in Node, each one's promise callbacks all run before the next. */
  play() {
    return new Promise<void>((resolve, reject) => {
      // A tick that a microtask asks for runs only when no microtask is left.
      const settled = Promise.resolve();
      const stepSoon = () => process.nextTick(step);
      const step = () => {
        try {
          for (let event; (event = this.queue.pop());) {
            if (++this.events > MAX_EVENTS) throw new Error(`Still busy after ${MAX_EVENTS} events.`);
            this.now = event.at;
            if (event.action() !== NO_APP_CODE) return void settled.then(stepSoon);
          }
          resolve();
        } catch (error) {
          reject(error);
        }
      };
      void settled.then(stepSoon);
    });
  }
}
