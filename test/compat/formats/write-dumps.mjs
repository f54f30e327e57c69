// Writes the dumps of a new format version, on private servers: node test/compat/formats/write-dumps.mjs
import { fileURLToPath, pathToFileURL } from 'node:url';
import { bundle } from '../../support/bundle.mjs';

process.chdir(fileURLToPath(new URL('../../..', import.meta.url)));
await import(pathToFileURL(await bundle('test/compat/formats/write-dumps.ts')).href);
