// A module for each end of the order in which Nest calls hooks. At shutdown one of them is first, so runs end before any
// hook of the app. Their hooks are ordinary ones, which Nest must call. So if a later Nest no longer calls those that
// `internals/phases.ts` adds, `verify` still runs, and fails the boot.
import {
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { placeModule } from '../internals/phases.js';
import { Lifecycle } from './lifecycle.service.js';

abstract class Hooks implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown {
  constructor(private readonly lifecycle: Lifecycle) {}

  onModuleInit(): Promise<void> {
    return this.lifecycle.prepare();
  }

  onApplicationBootstrap(): Promise<void> {
    return this.lifecycle.verify();
  }

  onModuleDestroy(): Promise<void> {
    return this.lifecycle.drain();
  }

  onApplicationShutdown(): Promise<void> {
    return this.lifecycle.close();
  }
}

@Module({})
export class TaskLockFirstModule extends Hooks {
  constructor(@Inject(Lifecycle) lifecycle: Lifecycle, @Inject(ModulesContainer) modules: ModulesContainer) {
    super(lifecycle);
    placeModule(modules, TaskLockFirstModule, 'first');
  }
}

@Module({})
export class TaskLockLastModule extends Hooks {
  constructor(@Inject(Lifecycle) lifecycle: Lifecycle, @Inject(ModulesContainer) modules: ModulesContainer) {
    super(lifecycle);
    placeModule(modules, TaskLockLastModule, 'last');
  }
}
