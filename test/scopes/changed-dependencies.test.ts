// What a later release of Nest could do to scoped providers. An app that has one must then fail to boot, and say why.
import { expect, test } from '@jest/globals';
import { changedDependency } from '../support/dependencies.js';
import { type Edit, runWithEdits } from '../support/edited-packages.js';

const run = (edits: Edit[]) => runWithEdits('test/scopes/changed-dependencies.fixture.ts', edits);
const WRAPPER = '@nestjs/core/injector/instance-wrapper.js';

test('as Nest is, an app boots with a scoped task and without', async () => {
  expect(await run([])).toEqual({ plain: 'booted', scoped: 'booted' });
});

test.each<[string, Edit]>([
  ['a member is renamed', ['@nestjs/core/', /\bisDependencyTreeDurable\b/g, 'isDurableTree']],
  ['no provider reads as durable', [WRAPPER, 'this.durable === undefined ? false : this.durable', 'false']],
  [
    '@Inject notes a parameter under another key',
    ['@nestjs/common/constants.js', 'self:paramtypes', 'self:params'],
  ],
  ['injected transients are not listed', [WRAPPER, 'item && item.isConstructorCalled', 'false']],
  [
    'objects are handed out another way',
    [
      '@nestjs/core/injector/injector.js',
      'const host = wrapper.getInstanceByContextId(this.getContextId(ctx, wrapper), wrapper.id);',
      'const host = wrapper.values.get(ctx);',
    ],
  ],
  [
    'a request keeps its context elsewhere',
    ['@nestjs/core/helpers/context-id-factory.js', '[REQUEST_CONTEXT_ID]', "['contextId']"],
  ],
])('only an app with a scoped task fails to boot when %s', async (_, edit) => {
  expect(await run([edit])).toMatchObject({
    plain: 'booted',
    scoped: changedDependency('@nestjs/core', 'builds request-scoped or transient providers in another way'),
  });
});
