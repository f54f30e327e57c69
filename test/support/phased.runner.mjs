// Jest's runner, but it takes the files in phases, each of which starts when the one before has ended.
import { relative, sep } from 'node:path';
import TestRunner from 'jest-runner';

/**
 * These come last, each group by itself. They strain their own instances on purpose and count on short deadlines, so
 * other files' load would make them many times slower, or take a lease from a healthy holder. The files of the last
 * group start no instances and mostly wait, so they can run side by side.
 */
const LATE_PHASES = [/^test\/chaos\/chaos\./, /^test\/liveness\/slices\./, /^test\/liveness\//];

/**
 * Until it has timed the files, jest starts the largest first. But the slowest are often small, and would then keep
 * one worker busy for minutes after the others have finished.
 */
const SLOW = /^test\/(simulation\/simulation\.|conformance|e2e|upgrade|dashboard\/browser|health|sample)/;

const nameOf = ({ path, context }) => relative(context.config.rootDir, path).replaceAll(sep, '/');
const phaseOf = (test) => 1 + LATE_PHASES.findIndex((pattern) => pattern.test(nameOf(test)));
const goesFirst = (test) => test.duration === undefined && SLOW.test(nameOf(test));

export default class PhasedRunner extends TestRunner {
  async runTests(tests, watcher, options) {
    const ordered = tests.toSorted((a, b) => goesFirst(b) - goesFirst(a));
    for (let phase = 0; phase <= LATE_PHASES.length; phase++) {
      const files = ordered.filter((test) => phaseOf(test) === phase);
      if (files.length > 0) await super.runTests(files, watcher, options);
    }
  }
}
