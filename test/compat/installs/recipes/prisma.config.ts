// prisma.config.ts
import { defineConfig, env } from 'prisma/config';

const tables = [
  ...['config', 'run', 'fence', 'format'].map((name) => `task_${name}`),
  ...['shard', 'log', 'change', 'success', 'failure', 'inbox', 'checkpoint', 'instance', 'limit'].map(
    (name) => `task_lock_${name}`,
  ),
];

export default defineConfig({
  datasource: { url: env('DATABASE_URL') },
  experimental: { externalTables: true },
  tables: { external: tables.map((name) => `public.${name}`) },
});
