// What we rely on in Nest's container beyond its documented API. `container-check.ts` checks it at each boot.
import { Scope, type Type } from '@nestjs/common';
import { dependencyChanged } from '../../core/dependency-change.js';
import type { NestModule, Wrapper } from './container.types.js';
import { declaredArguments, declaredProperties } from './declared-dependencies.js';

export type { NestModule, Wrapper };

/** A provider, controller, guard or the like. */
export interface Provided {
  prototype: object;
  /** Absent unless it is a singleton. */
  instance?: object;
  /** It is transient or request-scoped, if only through a dependency. */
  isScoped: boolean;
  wrapper: Wrapper;
}

/**
 * Call it only once Nest has made all providers. Nest 10 remembers its first answer to whether one is a singleton,
 * and before then would say so of one whose request-scoped dependency it has not yet seen.
 */
export function listProvided(modules: Iterable<NestModule>): Provided[] {
  return readWrappers(modules, (wrapper, prototype) => {
    const scoped = isScoped(wrapper);
    return { prototype, isScoped: scoped, instance: scoped ? undefined : objectOf(wrapper), wrapper };
  });
}

/** Safe while Nest is still making providers. */
export function listPrototypes(modules: Iterable<NestModule>): object[] {
  return readWrappers(modules, (_, prototype) => prototype);
}

/** Safe for any app at any time, since it asks about the scope only of a provider that has been made. */
export function holdsSingleton(modules: Iterable<NestModule>, object: object): boolean {
  return readWrappers(modules, (wrapper) => wrapper.instance === object && !isScoped(wrapper)).includes(true);
}

/** The scoped providers of the object's class. Safe for any app at any time, since Nest is not asked about their scope. */
export function scopedProvidersOf(modules: Iterable<NestModule>, object: object): Wrapper[] {
  const needsRequest = (wrapper: Wrapper | undefined, seen: Set<Wrapper>): boolean => {
    if (!wrapper || seen.has(wrapper)) return false;
    seen.add(wrapper);
    return (
      wrapper.scope === Scope.REQUEST || dependenciesOf(wrapper).some((each) => needsRequest(each, seen))
    );
  };
  return readWrappers(modules, (wrapper, prototype) =>
    prototype === Object.getPrototypeOf(object) &&
    (wrapper.scope === Scope.TRANSIENT || needsRequest(wrapper, new Set()))
      ? [wrapper]
      : [],
  ).flat();
}

/** A `useExisting` of a scoped provider, whose tasks are found on that provider itself. */
export function isAliasOfScoped({ wrapper }: Provided): boolean {
  return wrapper.isAlias && dependenciesOf(wrapper).some((target) => target && isScoped(target));
}

/** What Nest injects, through the constructor and then through properties. An optional one may be missing. */
export function dependenciesOf(wrapper: Wrapper): (Wrapper | undefined)[] {
  const properties = wrapper.getPropertiesMetadata()?.map((property) => property.wrapper);
  return [...parametersOf(wrapper), ...(properties ?? declaredProperties(wrapper))];
}

/** What Nest gives the constructor or the factory. */
export function parametersOf(wrapper: Wrapper): (Wrapper | undefined)[] {
  return [...(wrapper.getCtorMetadata() ?? declaredArguments(wrapper))];
}

export function containerChanged(cause?: unknown): Error {
  return dependencyChanged(
    '@nestjs/core',
    'its container describes providers in another way, so tasks could be missed or run on the wrong object',
    cause,
  );
}

function readWrappers<T>(
  modules: Iterable<NestModule>,
  read: (wrapper: Wrapper, prototype: object) => T,
): T[] {
  try {
    return [...modules]
      .flatMap(({ providers, controllers, injectables }) => [providers, controllers, injectables])
      .flatMap((wrappers) => [...wrappers.values()] as Wrapper[])
      .flatMap((wrapper) => {
        const prototype = prototypeOf(wrapper);
        return prototype ? [read(wrapper, prototype)] : [];
      });
  } catch (cause) {
    throw containerChanged(cause);
  }
}

export function objectOf({ instance }: { instance?: unknown }): object | undefined {
  return typeof instance === 'object' && instance !== null ? instance : undefined;
}

function prototypeOf(wrapper: Wrapper): object | null | undefined {
  const instance = objectOf(wrapper);
  if (instance) return Object.getPrototypeOf(instance) as object | null;
  // Only a factory has `inject`, and its `metatype` is the function.
  const type = wrapper.inject ? wrapper.token : wrapper.metatype;
  return (type as Type | null)?.prototype as object | undefined;
}

export function isScoped(wrapper: Wrapper): boolean {
  return (
    wrapper.scope === Scope.TRANSIENT || wrapper.scope === Scope.REQUEST || !wrapper.isDependencyTreeStatic()
  );
}
