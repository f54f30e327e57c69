#!/usr/bin/env node
import { parseArgs } from 'node:util';
import { toRunError } from '../core/text.js';
import { migrate } from './migrate.js';
import { print } from './print.js';

const USAGE = `Usage: nestjs-task-lock migrate [options]

Brings the stored tasks to this release's format, or sets an empty store up.

  --url <url>        mysql://, mariadb://, postgres://, redis://, rediss:// or file:. Default: DATABASE_URL
  --prefix <text>    The app's tablePrefix, or on Redis its prefix
  --force            Cuts off the live instances of older releases
  --dry-run          Prints the DDL and the counts, and changes nothing
  --keep-days <n>    How long the converted history is kept, as the app's history.keepDays. Default: 3650`;

const OPTIONS = {
  url: { type: 'string' },
  prefix: { type: 'string' },
  force: { type: 'boolean' },
  'dry-run': { type: 'boolean' },
  'keep-days': { type: 'string' },
  help: { type: 'boolean', short: 'h' },
} as const;

/** The exit code of a command that could not do as asked. */
const NOT_DONE = 2;

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  // The arguments stay out of the message, because one may be a URL with a password.
  if (positionals.join(' ') !== 'migrate') {
    process.exitCode = NOT_DONE;
    return console.error(USAGE);
  }
  const { url = process.env.DATABASE_URL, prefix, force, 'dry-run': dryRun, 'keep-days': keepDays } = values;
  await migrate({ url, prefix, force, dryRun, keepDays });
}

main().catch((error: unknown) => {
  process.exitCode = NOT_DONE;
  print(toRunError(error).message, process.stderr);
});
