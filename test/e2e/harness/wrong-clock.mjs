// Loaded before an instance's own code. Moves every wall clock that JavaScript can read by CLOCK_OFFSET_MS.
const offsetMs = Number(process.env.CLOCK_OFFSET_MS);
const TrueDate = Date;
const now = () => TrueDate.now() + offsetMs;

if (offsetMs) {
  globalThis.Date = new Proxy(TrueDate, {
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length ? args : [now()], newTarget),
    apply: () => String(new TrueDate(now())),
    get: (target, name) => (name === 'now' ? now : target[name]),
  });
  Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + offsetMs });
}
