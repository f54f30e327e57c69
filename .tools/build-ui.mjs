// Turns lib/dashboard/ui into one self-contained page, written as a module that the server code imports.
// With no file to find and no asset URL to get right, it works in ESM, CJS, bundled apps and behind any proxy.
import { createHash } from 'node:crypto';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const TARGET = join(ROOT, 'lib/dashboard/page.generated.ts');

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const hashSource = (text) => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

function licencesOf(inputs) {
  const names = Object.keys(inputs).flatMap(
    (path) => path.match(/node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1] ?? [],
  );
  return [...new Set(names)].map((name) => `${name}\n\n${read(`node_modules/${name}/LICENSE`)}`).join('\n\n');
}

const { outputFiles, metafile } = await build({
  absWorkingDir: ROOT,
  entryPoints: ['lib/dashboard/ui/main.tsx', 'lib/dashboard/ui/styles/index.css'],
  outdir: 'unwritten',
  write: false,
  bundle: true,
  minify: true,
  metafile: true,
  target: 'es2022',
  legalComments: 'none',
});
const output = (extension) => outputFiles.find((file) => file.path.endsWith(extension)).text;

const parts = {
  icon: `data:image/svg+xml,${encodeURIComponent(read('lib/dashboard/ui/icon.svg'))}`,
  style: output('.css'),
  script: output('.js'),
  licences: licencesOf(metafile.inputs),
};
const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tasks</title>
<link rel="icon" href="${parts.icon}">
<style>${parts.style}</style>
</head>
<body>
<noscript>The dashboard needs JavaScript.</noscript>
<div id="app"></div>
<script>${parts.script}</script>
<!-- This page includes the following software.

${parts.licences}
-->
</body>
</html>
`;

const source = `// Written by \`npm run build:ui\` from lib/dashboard/ui. Do not edit.
export const PAGE_HTML: string = ${JSON.stringify(html)};
export const SCRIPT_HASH: string = ${JSON.stringify(hashSource(parts.script))};
export const STYLE_HASH: string = ${JSON.stringify(hashSource(parts.style))};
`;
// Moved into place whole, because a test run may be reading it.
writeFileSync(`${TARGET}.${process.pid}`, source);
renameSync(`${TARGET}.${process.pid}`, TARGET);
