// A class that is listed in two modules gives two objects. Only one of them can serve a task or a handler, which is
// harmless if they are alike, and would drop the other's work if they are configured differently.
import { isDeepStrictEqual } from 'node:util';
import { ModuleRef } from '@nestjs/core';
import { dependenciesOf, type Wrapper } from './container.js';

/**
 * Whether Nest made both in the same way from the same things. The objects themselves are not compared, because a
 * closure or a private field can hide what differs, and an arrow function in a field differs for no reason.
 */
export function areTwins(a: Wrapper, b: Wrapper, assumed = new Map<Wrapper, Wrapper>()): boolean {
  // `metatype` is the class or the factory, and a value has none.
  if (!a.metatype || a.metatype !== b.metatype) return false;
  if (assumed.get(a) === b) return true;
  // Providers may depend on each other in a circle.
  assumed.set(a, b);
  const [ours, theirs] = [dependenciesOf(a), dependenciesOf(b)];
  const isAlike = (one: Wrapper | undefined, other: Wrapper | undefined): boolean => {
    if (one === other) return true;
    if (!one || !other) return false;
    // Each module has its own, and it holds no configuration.
    if (one.token === ModuleRef) return other.token === ModuleRef;
    return areTwins(one, other, assumed) || areSameValues(one.instance, other.instance);
  };
  if (ours.length === theirs.length && ours.every((one, index) => isAlike(one, theirs[index]))) return true;
  assumed.delete(a);
  return false;
}

/** Options are compared by what they hold. An object of a class may have private fields, so it equals only itself. */
function areSameValues(one: unknown, other: unknown, seen = new Set<unknown>()): boolean {
  const isPlain = (value: unknown): boolean =>
    Array.isArray(value) || (value as object | null)?.constructor?.name === 'Object';
  if (Object.is(one, other)) return true;
  if (!isPlain(one) || !isPlain(other)) return false;
  if (seen.has(one)) return true;
  seen.add(one);
  const [ours, theirs] = [one, other] as [Record<string, unknown>, Record<string, unknown>];
  return (
    isDeepStrictEqual(one, other) &&
    Object.keys(ours).every((key) => areSameValues(ours[key], theirs[key], seen))
  );
}
