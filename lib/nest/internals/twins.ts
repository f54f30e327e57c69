// A class that is listed in two modules gives two objects. Only one of them can serve a task or a handler, which is
// harmless if they are twins, and would drop the other's work if they are configured differently.
import { isDeepStrictEqual } from 'node:util';
import { ModuleRef } from '@nestjs/core';
import { dependenciesOf, isScoped, type Provided, type Wrapper } from './container.js';
import { ScopedProvider } from './scoped-provider.js';

/** A side is missing where an optional dependency is. */
type Pair = [Wrapper | undefined, Wrapper | undefined];

/**
 * An object for each of some providers, with Nest's records of it: the singleton, or a scoped provider's placeholder. An
 * alias gives a singleton a second record.
 */
export class ProvidedObjects {
  /** By their placeholders. */
  readonly scoped = new Map<object, ScopedProvider>();
  private readonly records = new Map<object, Wrapper[]>();

  constructor(provided: Provided[]) {
    for (const each of provided) {
      const scoped = each.isScoped ? new ScopedProvider(each) : undefined;
      if (scoped) this.scoped.set(scoped.placeholder, scoped);
      const object = scoped?.placeholder ?? each.instance;
      if (object) this.records.set(object, [...this.recordsOf(object), each.wrapper]);
    }
  }

  [Symbol.iterator](): Iterator<object> {
    return this.records.keys();
  }

  areTwins(a: object, b: object): boolean {
    return this.recordsOf(a).some((one) => this.recordsOf(b).some((other) => areTwins(one, other, [])));
  }

  private recordsOf(object: object): Wrapper[] {
    return this.records.get(object) ?? [];
  }
}

/**
 * Whether Nest made both in the same way from the same things. The objects themselves are not compared, because a
 * closure or a private field can hide what differs, and an arrow function in a field differs for no reason.
 *
 * @param path The pairs that led here. They count as alike meanwhile, since providers may depend on each other in a circle.
 */
function areTwins(a: Wrapper, b: Wrapper, path: Pair[]): boolean {
  // `metatype` is the class or the factory, and a value has none.
  if (!a.metatype || a.metatype !== b.metatype || isScoped(a) !== isScoped(b)) return false;
  if (path.some(([one, other]) => one === a && other === b)) return true;
  const pairs = a.token === ModuleRef ? sharedProviders(a, b) : pairUp(dependenciesOf(a), dependenciesOf(b));
  return pairs?.every((pair) => areAlike(pair, [...path, [a, b]])) ?? false;
}

function pairUp(ours: Pair[0][], theirs: Pair[1][]): Pair[] | undefined {
  return ours.length === theirs.length ? ours.map((one, index) => [one, theirs[index]]) : undefined;
}

/** Through its `ModuleRef`, an object can be configured by any token that both modules provide. */
function sharedProviders({ host: ours }: Wrapper, { host: theirs }: Wrapper): Pair[] | undefined {
  if (!ours || !theirs) return undefined;
  const shared = [...ours.providers].filter(([token]) => theirs.providers.has(token));
  return shared.map(([token, wrapper]) => [wrapper, theirs.providers.get(token)]);
}

function areAlike([one, other]: Pair, path: Pair[]): boolean {
  if (one === other) return true;
  if (!one || !other) return false;
  if (areTwins(one, other, path)) return true;
  // Nest keeps no one value for a transient or request-scoped provider.
  return !isScoped(one) && !isScoped(other) && areSameValues(one.instance, other.instance);
}

/** Options are compared by what they hold. An object of a class may have private fields, so it equals only itself. */
function areSameValues(one: unknown, other: unknown, path: unknown[][] = []): boolean {
  const isPlain = (value: unknown): boolean =>
    Array.isArray(value) || (value as object | null)?.constructor?.name === 'Object';
  if (Object.is(one, other)) return true;
  if (!isPlain(one) || !isPlain(other)) return false;
  // Options too may refer to themselves.
  if (path.some(([a, b]) => a === one && b === other)) return true;
  const [ours, theirs] = [one, other] as [Record<string, unknown>, Record<string, unknown>];
  return (
    isDeepStrictEqual(one, other) &&
    Object.keys(ours).every((key) => areSameValues(ours[key], theirs[key], [...path, [one, other]]))
  );
}
