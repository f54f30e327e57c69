import type { Context } from '@opentelemetry/api';
import { dependencyChanged } from '../../core/dependency-change.js';
import type { StoreConnection } from '../../core/store/task-store.js';
import { SCOPE } from './metrics.js';
import type { Api } from './tracing.js';

/** Every SDK looks for this key. `@opentelemetry/core` has a function that sets it, but is no peer of ours. */
const SUPPRESS_TRACING = 'OpenTelemetry SDK Context Key SUPPRESS_TRACING';

/** These run the app's own code, which must keep its spans. */
const APP_CALLS: ReadonlySet<PropertyKey> = new Set<keyof StoreConnection>([
  'transaction',
  'fenced',
  'addToInbox',
]);

function suppressed({ context, createContextKey }: Api): Context {
  return context.active().setValue(createContextKey(SUPPRESS_TRACING), true);
}

/** What is wrong if the app's SDK ignores the key. That costs only spans, and so is no reason to stop the boot. */
export function findTracingProblem(api: Api): Error | undefined {
  // It is never ended, so no SDK exports it.
  const span = api.trace.getTracer(SCOPE).startSpan('task store', {}, suppressed(api));
  if (!span.isRecording()) return undefined;
  return dependencyChanged(
    '@opentelemetry/sdk-trace-base',
    "the app's tracer ignores the request to leave calls out, so each poll of the task store may start a trace",
  );
}

/** Hides the store's own statements from a driver's instrumentation, which would start a trace for each poll. */
export async function connectUntraced(
  api: Api,
  connect: () => Promise<StoreConnection>,
): Promise<StoreConnection> {
  const untraced = <T>(call: () => T): T => api.context.with(suppressed(api), call);
  const store = await untraced(connect);
  // Not over the store itself: a proxy throws if it stands in for a read-only member of its target.
  return new Proxy({} as StoreConnection, {
    get(_, name): unknown {
      const member: unknown = Reflect.get(store, name);
      if (typeof member !== 'function') return member;
      if (APP_CALLS.has(name)) return member.bind(store);
      return (...args: unknown[]): unknown => untraced(() => member.apply(store, args));
    },
  });
}
