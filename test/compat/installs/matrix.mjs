// The apps that the library is installed into.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './command.mjs';

const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** For a pinned app, npm sees no release after this. It pins what is not named below: the templates' ranges and all indirect packages. */
export const RELEASED_BEFORE = '2027-01-02T00:00:00Z';

/** For each major of Nest, the version of the templates behind `nest new`. */
export const SCHEMATICS = { 10: '10.2.3', 11: '11.1.0', 12: '12.0.17' };

export const OPTIONAL_PEERS = Object.keys(manifest.peerDependenciesMeta);
export const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((subpath) => manifest.exports[subpath].import)
  .map((subpath) => manifest.name + subpath.slice(1));

/** Every peer at the first version in its range, but for better-sqlite3, which would have to be compiled. */
function oldestPeers() {
  const peers = Object.entries(manifest.peerDependencies).filter(([name]) => name !== 'better-sqlite3');
  const oldest = (range) => [.../[\d.]+/.exec(range)[0].split('.'), 0, 0].slice(0, 3).join('.');
  const versions = Object.fromEntries(peers.map(([name, range]) => [name, oldest(range)]));
  const nest = versions['@nestjs/core'];
  return { ...versions, '@nestjs/platform-express': nest, '@nestjs/testing': nest };
}

/**
 * `nest` and `type` are what `nest new` is run with, and `packages` go on top of what it lists. `stores` each
 * get a run of their own; a Redis client's name stands for Redis. `alsoAsEsm` repeats the build and the first run
 * with `"type": "module"`, which `nest new` offers only from 12 on. `kind` names the checks of an app that is not on
 * TypeORM. `buildOnly` installs no test runner and runs no install script, where Prisma would download its engine.
 */
const PINNED = [
  {
    name: 'Nest 11, CJS, with Prisma, Kysely and Drizzle',
    kind: 'sql-libraries',
    nest: 11,
    buildOnly: true,
    // Prisma 8 and Kysely 0.29 need Node 22.
    packages: {
      '@nestjs/schedule': '6.1.3',
      '@prisma/adapter-mariadb': '7.10.1',
      '@prisma/adapter-pg': '7.10.1',
      '@prisma/client': '7.10.1',
      '@prisma/config': '7.10.1',
      '@prisma/driver-adapter-utils': '7.10.1',
      // The version that `npm view @prisma/engines@7.10.1 dependencies` gives for @prisma/engines-version.
      '@prisma/schema-engine-wasm': '8.1.0-1.d1b3f377ca835d73fd50954a5e22128b9ebdd6b8',
      'drizzle-kit': '0.31.11',
      'drizzle-orm': '0.45.4',
      kysely: '0.28.21',
      mysql2: '3.27.0',
      pg: '8.23.1',
      prisma: '7.10.1',
      typeorm: '1.1.4',
    },
    servers: ['mysql', 'postgres'],
  },
  {
    name: 'Nest 11, TypeORM 1, CJS and ESM, from git, with one driver and no other optional peer',
    nest: 11,
    fromGit: true,
    packages: { '@nestjs/schedule': '6.1.3', '@nestjs/typeorm': '11.0.3', typeorm: '1.1.4', pg: '8.23.1' },
    servers: ['postgres'],
    stores: ['postgres'],
    alsoAsEsm: true,
  },
  {
    name: 'Nest 10, TypeORM 0.3, CJS, with every peer at its oldest',
    nest: 10,
    packages: { ...oldestPeers(), '@nestjs/typeorm': '10.0.2' },
    servers: ['mariadb', 'postgres', 'redis'],
    stores: ['mariadb', 'postgres', 'ioredis', 'redis'],
  },
  {
    name: 'Nest 12, TypeORM 1, ESM, with recent optional peers',
    nest: 12,
    type: 'esm',
    packages: {
      '@nestjs/schedule': '12.0.2',
      '@nestjs/typeorm': '12.0.3',
      '@opentelemetry/api': '1.10.0',
      typeorm: '1.1.4',
      mysql2: '3.27.0',
      piscina: '5.4.0',
      redis: '6.4.0',
    },
    servers: ['mariadb', 'redis'],
    stores: ['mariadb', 'redis'],
  },
  {
    name: 'Nest 12, TypeORM 0.3, CJS, with mysql beside mysql2',
    nest: 12,
    type: 'cjs',
    packages: {
      '@nestjs/schedule': '12.0.2',
      '@nestjs/typeorm': '12.0.3',
      typeorm: '0.3.31',
      mysql: '2.18.1',
      mysql2: '3.27.0',
      ioredis: '5.11.1',
    },
    servers: ['mariadb', 'redis'],
    stores: ['mariadb', 'ioredis'],
  },
  {
    name: 'Nest 12, ESM, on Redis with no TypeORM',
    kind: 'redis-only',
    nest: 12,
    type: 'esm',
    packages: { '@nestjs/schedule': '12.0.2', ioredis: '5.11.1' },
    servers: ['redis'],
  },
  {
    name: 'Nest 11, CJS and ESM, bundled by esbuild and webpack, with no optional peer',
    kind: 'bundled',
    nest: 11,
    buildOnly: true,
    packages: { '@nestjs/schedule': '6.1.3', webpack: '5.114.4' },
    servers: [],
  },
];

/** These have no `packages`: newest.mjs installs by the README's lines, and then adds every optional peer. */
const NEWEST = [
  {
    name: 'Nest 12, ESM',
    nest: 12,
    type: 'esm',
    servers: ['mysql', 'postgres', 'mariadb', 'redis'],
    stores: ['mysql', 'postgres', 'sqlite', 'ioredis', 'redis'],
  },
  { name: 'Nest 11, CJS', nest: 11, servers: ['mysql', 'postgres'], stores: ['postgres'] },
  { name: 'Nest 10, CJS', nest: 10, servers: ['mysql', 'postgres'], stores: ['mysql', 'postgres', 'sqlite'] },
];

/** If only a newest app fails, a release of another package is the cause. */
export const APPS = [
  ...NEWEST.map((app) => ({ ...app, name: `newest: ${app.name}`, kind: 'readme', newest: true })),
  ...PINNED.map((app) => ({ ...app, name: `pinned: ${app.name}` })),
];
