import type * as OpenTelemetry from '@opentelemetry/api';
import type { TaskEvent } from '../../core/task.types.js';
import { errorOf } from '../../engine/run/perform.js';
import type { RunResult } from '../../engine/run/run.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import { errorTypeOf } from './error-type.js';
import { SCOPE, type Watched } from './metrics.js';

export type Api = typeof OpenTelemetry;

/** `undefined` unless the optional peer is installed. The CJS build turns this `import` into `require`. */
export async function loadOpenTelemetry(): Promise<Api | undefined> {
  try {
    return await import('@opentelemetry/api');
  } catch {
    return undefined;
  }
}

/** Puts a span around each run, under which the job's own spans nest. */
export class Tracing {
  /** Runs that are about to start, and have no caller whose trace they could join: by id, the handler if any. */
  private readonly roots = new Map<string, string | undefined>();
  /** The ids of those among them that keep running. */
  private readonly kept = new Set<string>();

  constructor(
    private readonly api: Api,
    private readonly watched: Watched,
  ) {}

  event(event: TaskEvent, direct: boolean, handler?: string): void {
    if (event.type === 'started' && !direct && !event.record.shards) this.roots.set(event.record.id, handler);
    if (event.type === 'started' && event.record.origin === 'keep-running') this.kept.add(event.record.id);
  }

  around(run: TaskRun, proceed: () => Promise<RunResult>): Promise<RunResult> {
    const { key, id, attempt, scheduledAt, shard } = run;
    const handler = this.roots.get(id);
    const root = this.roots.delete(id);
    const keepsRunning = this.kept.delete(id);
    const attributes = {
      'task.key': key,
      'task.handler': handler,
      'task.run.id': id,
      'task.run.attempt': attempt,
      'task.run.shard': shard.count > 1 ? shard.index : undefined,
      'task.run.scheduled_at': scheduledAt?.toISOString(),
    };
    // Tracing back ends index by a span's name, so a one-off or stored key is only an attribute.
    const name = handler !== undefined || this.watched.isTask(key) ? `task ${handler ?? key}` : 'task';
    return this.api.trace.getTracer(SCOPE).startActiveSpan(name, { root, attributes }, async (span) => {
      const result = await proceed();
      const isHandOver = keepsRunning && ['interrupted', 'cancelled'].includes(result.status);
      if (isHandOver) span.setAttribute('task.status', 'cancelled');
      else if (span.isRecording()) this.describe(span, result);
      span.end();
      return result;
    });
  }

  private describe(span: OpenTelemetry.Span, result: RunResult): void {
    const { status, items } = result;
    const error = errorOf(result);
    span.setAttributes({
      'task.status': status,
      'task.items.succeeded': items?.succeeded,
      'task.items.failed': items?.failed,
      ...errorTypeOf(status, error),
    });
    if (!error) return;
    // Without its code, which OpenTelemetry would give as the exception's type.
    span.recordException({ name: error.name, message: error.message, stack: error.stack });
    span.setStatus({ code: this.api.SpanStatusCode.ERROR, message: error.message });
  }
}
