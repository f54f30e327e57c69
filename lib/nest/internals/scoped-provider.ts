// Nest makes the objects of a request-scoped or transient provider on demand. Its documented API builds one, but does not
// tell which app has built a given object, or which dependencies are durable. `scope-check.ts` checks what we use for that.
import { type ContextId, ContextIdFactory, ModuleRef } from '@nestjs/core';
import { dependencyChanged } from '../../core/dependency-change.js';
import { toRunError } from '../../core/text.js';
import { runContext } from '../../engine/run/run-context.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import {
  dependenciesOf,
  isScoped,
  objectOf,
  parametersOf,
  type Provided,
  type Wrapper,
} from './container.js';

/** Found as this file loads, because an app's tests may mock `getByRequest`, as Nest's manual advises. */
const CONTEXT_ID = findContextKey();

/** A request-scoped or transient provider whose methods need their app. */
export class ScopedProvider {
  /** Stands for the provider at boot. It has the methods, but no constructor has run. `ScheduleModule` sees the same one. */
  readonly placeholder: object;
  readonly wrapper: Wrapper;
  readonly durables: Wrapper[];

  constructor({ prototype, wrapper }: Provided) {
    this.wrapper = wrapper;
    this.placeholder = objectOf(wrapper) ?? (Object.create(prototype) as object);
    this.durables = orChanged(() => findDurables(wrapper, new Set()));
  }

  /** Reports each object once, before Nest hands it out: those that it has made, and all that it will. */
  watch(onObject: (object: object) => void): void {
    const { wrapper } = this;
    const seen = new WeakSet([this.placeholder]);
    const report = (record: { instance?: unknown } | undefined): void => {
      const object = record && objectOf(record);
      if (!object || seen.has(object)) return;
      onObject(object);
      seen.add(object);
    };
    orChanged(() => wrapper.getStaticTransientInstances()).forEach(report);
    const read = orChanged(() => wrapper.getInstanceByContextId.bind(wrapper));
    wrapper.getInstanceByContextId = (...args) => {
      const record = read(...args);
      report(record);
      return record;
    };
  }

  /** Builds the object for one run, in a context of its own where `REQUEST` is the run. */
  async build(run: TaskRun): Promise<object> {
    const context = this.contextFor(run);
    if (context.getParent && this.durables.length > 0) {
      // A durable provider outlives the run. Left to Nest, it could be given this run as its REQUEST and show that to
      // later runs and requests, so it is built first, outside the run, and gets only the strategy's payload.
      const shared = this.contextFor(run);
      moduleRefOf(this.wrapper).registerRequestByContextId(shared.payload, shared);
      await runContext.run(undefined, () => Promise.all(this.durables.map((each) => resolve(each, shared))));
    }
    return this.buildIn(context, run);
  }

  buildIn(context: ContextId, request: object): Promise<object> {
    if (!CONTEXT_ID) throw new Error('A request no longer keeps its context under a symbol.');
    // With this, `ContextIdFactory.getByRequest(run)` gives the job its own context, as it does in a request.
    Object.defineProperty(request, CONTEXT_ID, { value: context });
    moduleRefOf(this.wrapper).registerRequestByContextId(request, context);
    return resolve(this.wrapper, context);
  }

  /** Calls the constructor or the factory with the singletons that it injects, and with a stand-in for each other one. */
  callWithSingletons(standIn: (name: string) => unknown): unknown {
    const { metatype, inject } = this.wrapper;
    const args = parametersOf(this.wrapper).map((dependency) =>
      dependency && isScoped(dependency) ? standIn(String(dependency.name)) : dependency?.instance,
    );
    return inject ? Reflect.apply(metatype!, undefined, args) : Reflect.construct(metatype!, args);
  }

  private contextFor(run: TaskRun): ContextId {
    try {
      return ContextIdFactory.getByRequest(run);
    } catch (cause) {
      // A strategy that knows only HTTP requests need not stop a job that uses nothing durable.
      if (this.durables.length === 0) return ContextIdFactory.create();
      throw new Error(
        "The app's ContextIdStrategy gets the run in place of a request, and must tell its tenant from that. " +
          `It threw: ${toRunError(cause).message}`,
        { cause },
      );
    }
  }
}

export function scopesChanged(cause?: unknown): Error {
  return dependencyChanged(
    '@nestjs/core',
    "it builds request-scoped or transient providers in another way, so a job could get another run's context",
    cause,
  );
}

function orChanged<T>(read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw scopesChanged(cause);
  }
}

/** Through the provider's own module, since another may have the same token. */
function resolve(wrapper: Wrapper, context: ContextId): Promise<object> {
  return moduleRefOf(wrapper).resolve(wrapper.token, context, { strict: true });
}

function moduleRefOf({ host }: Wrapper): ModuleRef {
  return host!.providers.get(ModuleRef)!.instance as ModuleRef;
}

/** The outermost durable providers among this one and all that Nest builds with it, such as a controller's guards. */
function findDurables(wrapper: Wrapper | undefined, seen: Set<Wrapper>): Wrapper[] {
  if (!wrapper || seen.has(wrapper) || !isScoped(wrapper)) return [];
  seen.add(wrapper);
  if (!wrapper.isTransient && wrapper.isDependencyTreeDurable()) return [wrapper];
  const parts = [...dependenciesOf(wrapper), ...(wrapper.getEnhancersMetadata() ?? [])];
  return parts.flatMap((part) => findDurables(part, seen));
}

/** The symbol under which a request keeps its context. Nest does not export it, so we see which one it asks for. */
function findContextKey(): symbol | undefined {
  let found: symbol | undefined;
  const get = (_: object, key: string | symbol): ContextId => {
    if (typeof key === 'symbol') found ??= key;
    return ContextIdFactory.create();
  };
  try {
    ContextIdFactory.getByRequest(new Proxy({}, { get }));
  } catch {
    // The boot's check reports this, and only to an app that has a scoped provider with tasks.
  }
  return found;
}
