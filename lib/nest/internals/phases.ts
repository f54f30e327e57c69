// Nest calls each lifecycle hook module by module. It documents that every init hook comes before every bootstrap hook,
// but not the order of the modules, which has changed between minor releases. So we listen in every module.
import type { Type } from '@nestjs/common';
import { ModuleRef, type ModulesContainer } from '@nestjs/core';
import { dependencyChanged } from '../../core/dependency-change.js';
import { listProvided, type NestModule } from './container.js';

/** `beforeInit` and `beforeBootstrap` are called for each module, and must act only once. */
export interface PhaseListener {
  beforeInit(): Promise<void>;
  beforeBootstrap(): Promise<void>;
  afterBootstrap(): Promise<void>;
  /** @param problem Why some of the app's own hooks do not wait for this one. */
  beforeShutdown(problem?: Error): Promise<void>;
}

/** Beyond the distance of any module of the app, which is its depth among the imports. */
const ENDS = { first: Infinity, last: -Infinity };

/**
 * Hooks within one module run side by side, so only a module of our own can make all of the app's shutdown hooks wait.
 * Nest 10 shuts modules down in the order that it started them, and later versions in the reverse, hence one at each end.
 */
export function placeModule(modules: ModulesContainer, type: Type, place: keyof typeof ENDS): void {
  for (const module of modules.values()) {
    if (module.metatype === type) module.distance = ENDS[place];
  }
}

/** Tells its listener when the app as a whole enters and leaves a phase. Make it before the first hook. */
export class Phases {
  private readonly initOrder = new Set<NestModule>();
  private readonly awaitingBootstrap = new Set<NestModule>();
  private isShuttingDown = false;

  constructor(
    private readonly modules: ModulesContainer,
    private readonly listener: PhaseListener,
  ) {
    // Each module has a `ModuleRef` of its own among its providers, ahead of the app's, and Nest calls its hooks too.
    for (const module of modules.values()) {
      Object.assign((module.providers?.get(ModuleRef)?.instance ?? {}) as object, {
        onModuleInit: () => listener.beforeInit(),
        onApplicationBootstrap: () => listener.beforeBootstrap(),
        onModuleDestroy: () => this.beginShutdown(module),
      });
    }
  }

  /**
   * Call it from `beforeInit`, when the modules' own objects exist. Their hooks follow those of their providers, so
   * the last of them ends the phase.
   */
  watchForEnd(): void {
    for (const module of this.modules.values()) {
      appendHook(module, 'onModuleInit', () => {
        // The app may call a module's hook again by hand, and no bootstrap hook would follow that.
        if (!this.initOrder.has(module)) this.awaitingBootstrap.add(module);
        this.initOrder.add(module);
      });
      appendHook(module, 'onApplicationBootstrap', async () => {
        const wasLast = this.awaitingBootstrap.delete(module) && this.awaitingBootstrap.size === 0;
        if (wasLast) await this.listener.afterBootstrap();
      });
    }
  }

  /**
   * Requires that a module from `placeModule` was the first or the last to be initialised. That shows that our hooks are
   * heard, and is all that the boot can know of the order of the shutdown. Call it from `beforeBootstrap`.
   */
  check(): void {
    const order = [...this.initOrder];
    const ends = [order[0], order.at(-1)];
    if (ends.some((module) => module && Object.values(ENDS).includes(module.distance))) return;
    throw dependencyChanged(
      '@nestjs/core',
      "it calls lifecycle hooks in another way, so ticks might never start, or the app's shutdown hooks might not " +
        'wait for its runs',
    );
  }

  private async beginShutdown(first: NestModule): Promise<void> {
    if (this.isShuttingDown) return;
    this.isShuttingDown = true;
    const isEarly = listProvided([first]).some(
      ({ instance, wrapper: { token } }) =>
        instance && 'onModuleDestroy' in instance && token !== ModuleRef && token !== first.metatype,
    );
    const finding = `it shuts ${first.metatype.name} down first, so that module's onModuleDestroy hooks do not wait for runs`;
    await this.listener.beforeShutdown(isEarly ? dependencyChanged('@nestjs/core', finding) : undefined);
  }
}

function appendHook(module: NestModule, name: string, hook: () => unknown): void {
  const instance = module.providers.get(module.metatype)?.instance as object | undefined;
  if (!instance) return;
  const own = Reflect.get(instance, name) as (() => unknown) | undefined;
  const value = async (): Promise<void> => {
    await own?.call(instance);
    await hook();
  };
  // This leaves a frozen object as it is. We then do not wait for its module, but still for our own last one.
  Reflect.defineProperty(instance, name, { value, configurable: true, writable: true });
}
