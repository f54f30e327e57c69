// Providers of our own, one of each sort that `container.ts` has to tell apart. If it misreads these, it would misread
// the app's.
import { type Provider, Scope } from '@nestjs/common';
import { containerChanged, dependenciesOf, type Provided } from './container.js';

class SingletonProbe {
  readonly isConstructed = true;
}
class TransientProbe {}
class RequestProbe {}
class DependentProbe {}

export const containerProbes: Provider[] = [
  SingletonProbe,
  { provide: TransientProbe, useClass: TransientProbe, scope: Scope.TRANSIENT },
  { provide: RequestProbe, useClass: RequestProbe, scope: Scope.REQUEST },
  { provide: DependentProbe, inject: [RequestProbe], useFactory: () => new DependentProbe() },
];

export function checkContainer(provided: Provided[]): void {
  const [singleton, transient, request, dependent] = [
    SingletonProbe,
    TransientProbe,
    RequestProbe,
    DependentProbe,
  ].map((type) => provided.find(({ prototype }) => prototype === type.prototype));
  const holds = (): boolean | undefined =>
    (singleton?.instance as SingletonProbe | undefined)?.isConstructed &&
    transient?.isScoped &&
    request?.isScoped &&
    dependent?.isScoped &&
    dependenciesOf(dependent.wrapper).includes(request.wrapper);
  let cause: unknown;
  try {
    if (holds()) return;
  } catch (error) {
    cause = error;
  }
  throw containerChanged(cause);
}
