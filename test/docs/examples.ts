// Turns the `ts` blocks of Markdown pages into files, so that what is compiled and run is what the reader sees.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { afterAll } from '@jest/globals';

const BLOCK = /^ *```(?:ts|typescript)\b.*\n([^]*?)^ *```$/gm;
const FILE_NAME = /^\s*\/\/ ([\w.-]+\.ts)\n/;
/** The first line of a method or constructor. */
const MEMBER = /^((async|private|protected) )*\w+\(.*\)(: .+)? \{\}?$/;

const docs = readdirSync('docs', { recursive: true, encoding: 'utf8' }).filter((name) =>
  name.endsWith('.md'),
);
export const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'sample-app/README.md',
  ...docs.map((name) => `docs/${name}`),
];

/** Its examples need packages that only the install tests have, so they are compiled there. */
export const RECIPES_PAGE = 'docs/without-typeorm.md';

export interface Example {
  page: string;
  name: string;
  path: string;
}

/** Methods that stand outside a class are put into one. Each line keeps the number that it has on the page. */
function toSource(code: string, firstLine: number) {
  const padding = '\n'.repeat(firstLine - 2);
  const margin = code.search(/\S/);
  const isClassBody = code.split('\n').some((line) => MEMBER.test(line.slice(margin)));
  return isClassBody
    ? `${padding}class Example {\n${code}}\ninterface Example extends AppService {}\n`
    : `${padding}\n${code}`;
}

/** A page's examples share a folder, so one can import another by the name in its first line's comment. */
function extract(page: string, folder: string): Example[] {
  const text = readFileSync(page, 'utf8').replaceAll('\r\n', '\n');
  return [...text.matchAll(BLOCK)].map(({ 1: code, index }) => {
    const firstLine = text.slice(0, index).split('\n').length + 1;
    const name = FILE_NAME.exec(code)?.[1] ?? `line-${firstLine}.ts`;
    let path = join(folder, page, name);
    mkdirSync(dirname(path), { recursive: true });
    // A page may show a file twice. Imports get the first.
    if (existsSync(path)) path = join(folder, page, `line-${firstLine}.ts`);
    writeFileSync(path, toSource(code, firstLine));
    return { page, name, path };
  });
}

/** Call it at the top of a test file. The files are removed after its last test. */
export function useExamples(pages: string[]) {
  // Inside the checkout, to find its packages, but where neither git nor jest looks.
  mkdirSync('dist', { recursive: true });
  const folder = mkdtempSync(resolve('dist/examples-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const all = pages.flatMap((page) => extract(page, folder));
  return {
    folder,
    all,
    import(name: string): Promise<any> {
      const example = all.find((it) => it.name === name);
      if (!example) throw new Error(`No example in ${pages.join(', ')} starts with "// ${name}".`);
      return import(example.path);
    },
  };
}
