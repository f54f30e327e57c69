import 'reflect-metadata';

const USES = 'nestjs-task-lock:pool-uses';

export type PoolKind = 'workers' | 'threads';

/** A pool that a class names in a decorator, so that the boot can check the name. */
export interface PoolUse {
  kind: PoolKind;
  name: string;
  /** Absent for a parameter of the constructor. */
  property?: string | symbol;
  /** A `@Pooled` method, rather than an injection. */
  isMethod: boolean;
}

export function addPoolUse(prototype: object, use: PoolUse): void {
  Reflect.defineMetadata(USES, [...poolUsesOf(prototype), use], prototype);
}

/** With those inherited. */
export function poolUsesOf(prototype: object): PoolUse[] {
  return (Reflect.getMetadata(USES, prototype) as PoolUse[] | undefined) ?? [];
}
