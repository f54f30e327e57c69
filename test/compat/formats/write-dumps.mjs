// Writes a release's dumps with its own code, on private servers: node test/compat/formats/write-dumps.mjs <release>
//   --print <store>  prints that store's files as JSON, and writes nothing
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { bundle } from '../../support/bundle.mjs';
import { libraryOf, RELEASES } from '../../support/released.mjs';

const { values, positionals } = parseArgs({ options: { print: { type: 'string' } }, allowPositionals: true });
const [release] = positionals;
if (!Object.hasOwn(RELEASES, release)) {
  console.error(`Name the release whose dumps to write: ${Object.keys(RELEASES).join(' or ')}.`);
  process.exit(1);
}

process.chdir(fileURLToPath(new URL('.', import.meta.url)));
// One bundle, because the story and the store must share one copy of the library.
const contents = `export * from './make-dumps.js'; export * as story from './stories/${release}.js';`;
const file = await bundle('test/compat/formats/make-dumps.ts', {
  entryPoints: undefined,
  stdin: { contents, resolveDir: process.cwd() },
  plugins: [libraryOf(RELEASES[release])],
});
const { makeDumps, story } = await import(pathToFileURL(file).href);

if (values.print) {
  console.log(JSON.stringify(await makeDumps(story, [values.print])));
} else {
  const files = await makeDumps(story);
  const folder = join('dumps', release);
  mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  console.log(`Wrote ${folder}.`);
}
