import { readFileSync } from 'node:fs';
import { expect } from '@jest/globals';

/** Matches the error of a check that found the package changed. It must name the version that is installed. */
export function changedDependency(name: string, finding: string) {
  const { version } =
    name === 'node'
      ? { version: process.versions.node }
      : JSON.parse(readFileSync(`node_modules/${name}/package.json`, 'utf8'));
  const [start, rest] = [`does not work with ${name} ${version}: `, finding].map((text) =>
    text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'),
  );
  return { code: 'UNSUPPORTED', message: expect.stringMatching(new RegExp(`${start}.*${rest}`)) };
}
