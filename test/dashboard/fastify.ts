// Nest's Fastify adapter loads a package that `require`s an ES module. Node can do that, but jest cannot
// before Node 24.9, so here it gets the same module as CommonJS.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { compileFunction } from 'node:vm';
import { jest } from '@jest/globals';
import { transform } from 'esbuild';

const middie = createRequire(import.meta.url).resolve('@fastify/middie');
const path = createRequire(middie).resolve('path-to-regexp');
const { code } = await transform(readFileSync(path, 'utf8'), { format: 'cjs' });
const loaded = { exports: {} };
compileFunction(code, ['module', 'exports'])(loaded, loaded.exports);
jest.doMock(path, () => loaded.exports);

export const { FastifyAdapter } = await import('@nestjs/platform-fastify');
