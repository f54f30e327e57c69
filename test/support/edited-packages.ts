// Runs a program on copies of its dependencies whose source has been edited, as a later release might edit it.
import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { bundleApp } from './bundle.mjs';
import { PROGRAM_TIMEOUT_MS } from './timeouts.mjs';

/** In each file whose path under node_modules starts with `path`, each `text` becomes `replacement`. */
export type Edit = [path: string, text: string | RegExp, replacement: string];

/** Resolves to the JSON that the program prints. An edit that finds nothing fails, since it would prove nothing. */
export async function runWithEdits(entry: string, edits: Edit[], nodeArguments: string[] = []) {
  const unused = new Set(edits);
  async function load({ path }) {
    const own = edits.filter(([start]) => path.replaceAll('\\', '/').includes(`/node_modules/${start}`));
    if (own.length === 0) return undefined;
    let contents = await readFile(path, 'utf8');
    for (const edit of own) {
      const edited = contents.replaceAll(edit[1], edit[2]);
      if (edited !== contents) unused.delete(edit);
      contents = edited;
    }
    return { contents };
  }
  const plugin = {
    name: 'edits',
    setup(build) {
      const folders = edits.map(([path]) => path.split('/')[0]).join('|');
      if (folders) build.onLoad({ filter: new RegExp(`node_modules.(${folders}).*js$`) }, load);
      // It is most of a bundle's size, and is loaded only on SQL.
      build.onResolve({ filter: /^typeorm$/ }, () => ({ external: true }));
    },
  };
  const program = await bundleApp(entry, { plugins: [plugin] });
  if (unused.size > 0) throw new Error(`These edits no longer fit the packages: ${[...unused].join('\n')}`);
  const options = { timeout: PROGRAM_TIMEOUT_MS };
  return JSON.parse(
    (await promisify(execFile)(process.execPath, [...nodeArguments, program], options)).stdout,
  );
}
