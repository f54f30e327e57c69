// Turns a TypeScript entry into one file that plain Node can run, for child processes and scripts.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join, parse, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const CACHE = join(ROOT, 'node_modules/.cache/task-lock-bundles');

/**
 * Takes lib/ from source and leaves npm packages outside. No parameter types are emitted, so inject with
 * `@Inject(...)`. Run the file with `--enable-source-maps` for stacks that point at the source.
 *
 * @param {string | URL} entry a file URL, or a path from the repository's root
 * @param {import('esbuild').BuildOptions} [overrides]
 * @returns {Promise<string>} the path of the bundle
 */
export async function bundle(entry, overrides = {}) {
  const path = String(entry).startsWith('file:') ? fileURLToPath(String(entry)) : resolve(ROOT, entry);
  const { outputFiles } = await build({
    entryPoints: [path],
    absWorkingDir: ROOT,
    outdir: CACHE,
    write: false,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'node20',
    keepNames: true,
    sourcemap: 'inline',
    sourcesContent: false,
    tsconfig: 'test/tsconfig.json',
    alias: {
      'nestjs-task-lock': './lib/index.ts',
      'nestjs-task-lock/redis': './lib/stores/redis/index.ts',
      'nestjs-task-lock/dashboard': './lib/dashboard/index.ts',
      'nestjs-task-lock/testing': './lib/testing/index.ts',
    },
    ...overrides,
  });
  // Named after its content and moved into place whole, so that parallel runs cannot disturb each other.
  const { text } = outputFiles[0];
  const digest = createHash('sha256').update(text).digest('hex').slice(0, 16);
  const file = join(CACHE, `${parse(path).name}-${digest}.mjs`);
  mkdirSync(CACHE, { recursive: true });
  writeFileSync(`${file}.${process.pid}`, text);
  renameSync(`${file}.${process.pid}`, file);
  return file;
}

/** Drivers, and what Nest and TypeORM load only on demand. */
const OUTSIDE_APPS = [
  'better-sqlite3',
  'ioredis',
  'mysql2',
  'pg',
  'pg-native',
  'pg-query-stream',
  'redis',
  '@nestjs/microservices',
  '@nestjs/platform-*',
  '@nestjs/websockets',
  '@opentelemetry/api',
  'piscina',
  'class-transformer',
  'class-validator',
];

/**
 * `@nestjs/typeorm` gets TypeORM through a `require` of its own making, which esbuild cannot follow. Each boot would
 * load a second copy from node_modules, and spend a quarter of its time on that.
 * @type {import('esbuild').Plugin}
 */
const oneTypeorm = {
  name: 'one-typeorm',
  setup(builder) {
    builder.onLoad({ filter: /typeorm-compat\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace('const require = createRequire(import.meta.url);', ''),
    }));
  },
};

/**
 * Takes in Nest and TypeORM too, since finding and loading their files is most of what a boot costs.
 *
 * @param {string | URL} entry
 * @param {import('esbuild').BuildOptions & { drivers?: string[] }} [options] `drivers` are taken in as well
 */
export function bundleApp(entry, { drivers = [], plugins = [], ...overrides } = {}) {
  return bundle(entry, {
    packages: 'bundle',
    external: OUTSIDE_APPS.filter((name) => !drivers.includes(name)),
    plugins: [oneTypeorm, ...plugins],
    sourcemap: false,
    banner: {
      js: "const require = (await import('node:module')).createRequire(import.meta.url);",
    },
    ...overrides,
  });
}
