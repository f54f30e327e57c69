import type { ModulesContainer } from '@nestjs/core';

export type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>;
/** Nest's record of one provider in one module. */
export type Wrapper = NonNullable<ReturnType<NestModule['providers']['get']>>;
