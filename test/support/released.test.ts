// A test of an upgrade proves nothing unless what it builds as the released code really is that code.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { bundle } from './bundle.mjs';
import { hasReleasedSource, libraryOf, RELEASES, releasedSource } from './released.mjs';

const manifestIn = (folder: string) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

(hasReleasedSource() ? describe : describe.skip).each(Object.values(RELEASES))(
  'the build of %s',
  (commit) => {
    it.each(['test/e2e/fixtures/jobs.app.ts', 'test/compat/formats/make-dumps.ts'])(
      "gives %s no file of today's lib/",
      async (entry) => {
        const text = readFileSync(await bundle(entry, { plugins: [libraryOf(commit)] }), 'utf8');
        // esbuild heads each file's code with its path.
        const files = text.match(/^\/\/ (\S+\/)?lib\/\S+\.ts$/gm);
        expect(files.length).toBeGreaterThan(0);
        expect(files.filter((file) => !file.includes(commit))).toEqual([]);
      },
    );

    it('finds its dependencies in this checkout', () => {
      const { dependencies, devDependencies } = manifestIn('.');
      expect({ ...devDependencies, ...dependencies }).toMatchObject(
        manifestIn(releasedSource(commit)).dependencies,
      );
    });
  },
);
