// Keeps anyone from mending a failure in this folder by editing a dump, and a story from changing without its dumps.
import { execFileSync } from 'node:child_process';
import { expect, it } from '@jest/globals';
import { hasReleasedSource, RELEASES } from '../../support/released.mjs';
import { PROGRAM_TIMEOUT_MS } from '../../support/timeouts.mjs';
import { DUMP_FILES } from './dumpable.js';
import { readDumpFile } from './places.js';

/** A stored task's version is made from a random id. */
const withoutRandomIds = (text: string) =>
  text
    .replaceAll(/[0-9a-f]{32}/g, '<id>')
    .replaceAll(/(?<="version": ")[^"]+/g, '<version>')
    .replaceAll('\r\n', '\n');

/** The names of the fields in a dump's JSON, however its store quotes them. */
const fieldsIn = (dump: string) => new Set(dump.match(/(?<=")\w+(?=\\*":)/g));

/** Fields that only a rare moment leaves in a row, so that a story could lose one with no other test failing. */
const RARE_FIELDS = {
  d00a857: 'triggerId lateSuccess retryOf',
  '4bf15ea':
    'spellings digest2 doneWork trueOrigin chosen open cursorAt retiredRunId changedBy overdue forgetAt',
};

(hasReleasedSource() ? it : it.skip).each(Object.keys(RELEASES))('holds what %s writes', (release) => {
  const command = ['test/compat/formats/write-dumps.mjs', release, '--print', 'sqlite'];
  const { [DUMP_FILES.sqlite]: dump, ...reports } = JSON.parse(
    execFileSync(process.execPath, command, { encoding: 'utf8', timeout: PROGRAM_TIMEOUT_MS }),
  );
  const [[reportFile, report]] = Object.entries<string>(reports);
  expect(withoutRandomIds(readDumpFile(release, reportFile))).toBe(withoutRandomIds(report));

  const { redis, ...sqlFiles } = DUMP_FILES;
  for (const file of Object.values(sqlFiles))
    expect({ [file]: fieldsIn(readDumpFile(release, file)) }).toEqual({ [file]: fieldsIn(dump) });
  for (const text of [dump, readDumpFile(release, redis)])
    expect([...fieldsIn(text)]).toEqual(expect.arrayContaining(RARE_FIELDS[release].split(' ')));
});
