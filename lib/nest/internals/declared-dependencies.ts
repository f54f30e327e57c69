// Nest 11 records what a request-scoped or transient provider injects only when it first builds one, and the boot needs to
// know before that. So this finds the same providers as Nest will, from the decorators and the modules' exports.
import type { NestModule, Wrapper } from './container.types.js';

/** One is missing where an optional dependency is. */
type Found = (Wrapper | undefined)[];

export function declaredArguments({ metatype, inject, host }: Wrapper): Found {
  if (!metatype || !host) return [];
  // A factory's optional dependency is `{ token, optional }`.
  if (inject)
    return inject.map((each) =>
      lookUp(host, typeof each === 'object' && 'token' in each ? each.token : each),
    );
  const tokens = [...listOf<unknown>(metatype, 'design:paramtypes')];
  for (const { index, param } of listOf<{ index: number; param: unknown }>(metatype, 'self:paramtypes'))
    tokens[index] = param;
  return Array.from(tokens, (token) => lookUp(host, token));
}

export function declaredProperties({ metatype, inject, host }: Wrapper): Found {
  if (!metatype || !host || inject) return [];
  return listOf<{ type: unknown }>(metatype, 'self:properties_metadata').map(({ type }) =>
    lookUp(host, type),
  );
}

function listOf<T>(type: object, key: string): T[] {
  return (Reflect.getMetadata(key, type) as T[] | undefined) ?? [];
}

function lookUp(module: NestModule, declared: unknown): Wrapper | undefined {
  const reference = declared as { forwardRef?(): unknown } | undefined;
  const token = (reference?.forwardRef?.() ?? declared) as Wrapper['token'];
  return module.providers.get(token) ?? exportedBy([...module.imports], token, new Set());
}

/** The first that one of the modules exports, itself or through a module that it exports. Global ones count as imported. */
function exportedBy(
  modules: NestModule[],
  token: Wrapper['token'],
  seen: Set<NestModule>,
): Wrapper | undefined {
  for (const module of modules) {
    if (!module || seen.has(module)) continue;
    seen.add(module);
    const { exports, providers, imports } = module;
    const passedOn = [...imports].filter((each) => each && exports.has(each.metatype));
    const found =
      (exports.has(token) ? providers.get(token) : undefined) ?? exportedBy(passedOn, token, seen);
    if (found) return found;
  }
  return undefined;
}
