// Finds the `npm install` commands in the manual, so that the install tests run each one that a reader could copy.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './command.mjs';

export const LIBRARY = 'nestjs-task-lock';

/** In a sentence a command ends at its backtick, which may be on the next line. In a block it ends with its line. */
const COMMAND = /`npm\s+(?:install|add|i)\b([^`]*)`|\bnpm +(?:install|add|i)\b((?:\\\n|.)*)/g;
const FOR_SOME_MAJORS = /^Nest \d+((, | and )\d+)*$/;
const ALTERNATIVE = /(?:^|, )or ([^\s,]+)/g;

/**
 * `nests` holds the majors of a comment such as `# Nest 10 and 11`. Without one, the command has to work on all.
 * A comment such as `# or pg, or mysql2` offers others for the last package, and each makes a command of its own.
 *
 * @returns {{ packages: string[], nests?: number[], isAlternative: boolean }[]}
 */
export function parseInstallLines(markdown) {
  return [...markdown.matchAll(COMMAND)].flatMap(([, inSentence, inBlock]) => {
    const [command, comment = ''] = (inSentence ?? inBlock).split('#').map((part) => part.trim());
    const packages = command.match(/[^\s\\]+/g) ?? [];
    if (packages.length === 0) return [];
    const nests = FOR_SOME_MAJORS.test(comment) ? comment.match(/\d+/g).map(Number) : undefined;
    const others = [...comment.matchAll(ALTERNATIVE)].map(([, other]) => packages.with(-1, other));
    return [packages, ...others].map((packages, index) => ({ packages, nests, isAlternative: index > 0 }));
  });
}

function pagesIn(folder, options) {
  const names = readdirSync(join(ROOT, folder), options).filter((name) => name.endsWith('.md'));
  return names.map((name) => join(folder, name));
}

export const INSTALL_LINES = [
  ...pagesIn('.'),
  ...pagesIn('sample-app'),
  ...pagesIn('docs', { recursive: true }),
].flatMap((page) =>
  parseInstallLines(readFileSync(join(ROOT, page), 'utf8')).map((line) => ({ ...line, page })),
);

export const linesFor = (nest) => INSTALL_LINES.filter(({ nests }) => nests?.includes(nest) ?? true);

/** Whether an argument of `npm install` is that package, with or without a version. */
export const isPackage = (name, argument) => argument === name || argument.startsWith(`${name}@`);

export const installs = (name, { packages }) => packages.some((argument) => isPackage(name, argument));
