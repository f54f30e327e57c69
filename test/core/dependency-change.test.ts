import { expect, test } from '@jest/globals';
import { dependencyChanged } from '../../lib/core/dependency-change.js';
import { changedDependency } from '../support/dependencies.js';

test.each(['@nestjs/core', 'croner', 'typeorm', 'node'])('the error names the version of %s', (name) => {
  expect(dependencyChanged(name, 'it differs')).toMatchObject(changedDependency(name, 'it differs'));
});

test('a package that is not on the disk is taken for bundled', () => {
  expect(dependencyChanged('no-such-package', 'it differs').message).toContain(
    'no-such-package (as bundled with the app): it differs.',
  );
});

test("the error's own stack is an ordinary one", () => {
  expect(dependencyChanged('croner', 'it differs').stack).toContain('dependency-change.test.ts');
});
