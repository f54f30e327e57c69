// The apps that the library is installed into.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './command.mjs';

const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

export const OPTIONAL_PEERS = Object.keys(manifest.peerDependenciesMeta);
export const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((subpath) => !subpath.endsWith('.json'))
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
 * with `"type": "module"`, which `nest new` offers only from 12 on.
 */
export const APPS = [
  {
    name: 'Nest 11, TypeORM 1, CJS and ESM, from git, with one driver and no other optional peer',
    nest: 11,
    fromGit: true,
    packages: { '@nestjs/schedule': '6', '@nestjs/typeorm': '11', typeorm: '1', pg: '8' },
    stores: ['postgres'],
    alsoAsEsm: true,
  },
  {
    name: 'Nest 10, TypeORM 0.3, CJS, with every peer at its oldest',
    nest: 10,
    packages: { ...oldestPeers(), '@nestjs/typeorm': '10' },
    stores: ['mariadb', 'postgres', 'ioredis', 'redis'],
  },
  {
    name: 'Nest 12, TypeORM 1, ESM, with the newest optional peers',
    nest: 12,
    type: 'esm',
    packages: {
      '@nestjs/schedule': '12',
      '@nestjs/typeorm': '12',
      '@opentelemetry/api': 'latest',
      typeorm: '1',
      mysql2: 'latest',
      piscina: 'latest',
      redis: 'latest',
    },
    stores: ['mariadb', 'redis'],
  },
  {
    name: 'Nest 12, TypeORM 0.3, CJS',
    nest: 12,
    type: 'cjs',
    packages: {
      '@nestjs/schedule': '12',
      '@nestjs/typeorm': '12',
      typeorm: '0.3',
      mysql2: '3',
      ioredis: '5',
    },
    stores: ['mariadb', 'ioredis'],
  },
];
