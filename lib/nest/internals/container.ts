// What we rely on in Nest's container beyond its documented API. `container-check.ts` checks it at each boot.
import { Scope, type Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { dependencyChanged } from '../../core/dependency-change.js';

export type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>;
/** Nest's record of one provider in one module. */
export type Wrapper = NonNullable<ReturnType<NestModule['providers']['get']>>;

/** A provider, controller, guard or the like. */
export interface Provided {
  prototype: object;
  /** Absent unless it is a singleton. */
  instance?: object;
  /** Why it is not a singleton. */
  scopeProblem?: string;
  wrapper: Wrapper;
}

/**
 * Call it only once Nest has made all providers. Nest 10 remembers its first answer to whether one is a singleton,
 * and before then would say so of one whose request-scoped dependency it has not yet seen.
 */
export function listProvided(modules: Iterable<NestModule>): Provided[] {
  return readWrappers(modules, (wrapper, prototype) => {
    const scopeProblem = findScopeProblem(wrapper);
    return { prototype, scopeProblem, instance: scopeProblem ? undefined : objectOf(wrapper), wrapper };
  });
}

/** Safe while Nest is still making providers. */
export function listPrototypes(modules: Iterable<NestModule>): object[] {
  return readWrappers(modules, (_, prototype) => prototype);
}

/** Safe for any app at any time, since it asks about the scope only of a provider that has been made. */
export function holdsSingleton(modules: Iterable<NestModule>, object: object): boolean {
  return readWrappers(
    modules,
    (wrapper) => wrapper.instance === object && !findScopeProblem(wrapper),
  ).includes(true);
}

/** What Nest has injected, through the constructor and then through properties. An optional one may be missing. */
export function dependenciesOf(wrapper: Wrapper): (Wrapper | undefined)[] {
  const properties = wrapper.getPropertiesMetadata()?.map((property) => property.wrapper) ?? [];
  return [...(wrapper.getCtorMetadata() ?? []), ...properties];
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

function objectOf({ instance }: Wrapper): object | undefined {
  return typeof instance === 'object' && instance !== null ? instance : undefined;
}

function prototypeOf(wrapper: Wrapper): object | null | undefined {
  const instance = objectOf(wrapper);
  if (instance) return Object.getPrototypeOf(instance) as object | null;
  // Only a factory has `inject`, and its `metatype` is the function.
  const type = wrapper.inject ? wrapper.token : wrapper.metatype;
  return (type as Type | null)?.prototype as object | undefined;
}

function findScopeProblem(wrapper: Wrapper): string | undefined {
  if (wrapper.scope === Scope.TRANSIENT) return 'it is transient';
  if (wrapper.scope === Scope.REQUEST) return 'it is request-scoped';
  if (wrapper.isDependencyTreeStatic()) return undefined;
  const culprit = dependenciesOf(wrapper).find(
    (dependency) => dependency?.isDependencyTreeStatic() === false,
  );
  return `it depends on something request-scoped${culprit ? ` through ${String(culprit.name)}` : ''}`;
}
