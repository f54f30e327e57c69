// Tries on providers of our own what `scoped-provider.ts` does with the app's.
import { Inject, Injectable, type Provider, Scope } from '@nestjs/common';
import { ContextIdFactory, REQUEST } from '@nestjs/core';
import { dependenciesOf, type Provided } from './container.js';
import { declaredArguments, declaredProperties } from './declared-dependencies.js';
import { ScopedProvider, scopesChanged } from './scoped-provider.js';

@Injectable({ scope: Scope.TRANSIENT })
class InjectedProbe {}

@Injectable()
class InjectingProbe {
  constructor(@Inject(InjectedProbe) readonly injected: InjectedProbe) {}
}

@Injectable({ scope: Scope.REQUEST, durable: true })
class DurableProbe {}

@Injectable({ scope: Scope.REQUEST })
class RunProbe {
  @Inject(InjectedProbe) readonly injected?: InjectedProbe;

  constructor(
    @Inject(REQUEST) readonly request: object,
    @Inject(DurableProbe) readonly durable: DurableProbe,
  ) {}
}

export const scopeProbes: Provider[] = [InjectedProbe, InjectingProbe, DurableProbe, RunProbe];

export async function checkScopes(provided: Provided[]): Promise<void> {
  let cause: unknown;
  if (await holds(provided).catch((error: unknown) => void (cause = error))) return;
  throw scopesChanged(cause);
}

async function holds(provided: Provided[]): Promise<boolean> {
  const find = (type: { prototype: object }): Provided =>
    provided.find(({ prototype }) => prototype === type.prototype)!;
  const seen = new WeakSet<object>();
  const perRun = new ScopedProvider(find(RunProbe));
  for (const provider of [perRun, new ScopedProvider(find(InjectedProbe))])
    provider.watch((object) => seen.add(object));
  const declared = [...declaredArguments(perRun.wrapper), ...declaredProperties(perRun.wrapper)];
  const request = {};
  const built = (await perRun.buildIn(ContextIdFactory.create(), request)) as RunProbe;
  return (
    built.request === request &&
    seen.has(built) &&
    declared.length === 3 &&
    // Having built one, Nest has recorded what it found.
    dependenciesOf(perRun.wrapper).every((each, index) => each && each === declared[index]) &&
    seen.has((find(InjectingProbe).instance as InjectingProbe).injected) &&
    perRun.durables.length === 1 &&
    perRun.durables[0] === find(DurableProbe).wrapper
  );
}
