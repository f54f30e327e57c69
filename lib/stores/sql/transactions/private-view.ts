import type { DataSource, QueryRunner } from 'typeorm';

const PRIVATE_MEMBERS = new Set<string | symbol>([
  'manager',
  'broadcaster',
  'query',
  'stream',
  'startTransaction',
  'commitTransaction',
  'rollbackTransaction',
]);

/** On SQLite the whole app shares one runner. The view has its state, but a manager of its own and room for a gate. */
export function privateView(app: DataSource, shared: QueryRunner): QueryRunner {
  const own = {};
  const view = new Proxy(shared, {
    // The shared runner is told who asks, because it hides a reserved transaction from other callers.
    get: (_, name, receiver): unknown => Reflect.get(Object.hasOwn(own, name) ? own : shared, name, receiver),
    set: (_, name, value, receiver): boolean =>
      PRIVATE_MEMBERS.has(name) ? Reflect.set(own, name, value) : Reflect.set(shared, name, value, receiver),
  });
  // A broadcaster hands the app's subscribers the runner that it was made for. With the shared runner's, their statements
  // would not be checked, and could commit after the transaction has ended.
  const Broadcaster = shared.broadcaster.constructor as new (runner: QueryRunner) => unknown;
  return Object.assign(view, { manager: app.createEntityManager(view), broadcaster: new Broadcaster(view) });
}
