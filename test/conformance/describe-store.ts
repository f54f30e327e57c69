import { afterAll, beforeAll, describe } from '@jest/globals';
import { checkpointRules } from './checkpoints.rules.js';
import { dueRules } from './due.rules.js';
import { engineRules } from './engines.rules.js';
import { entryRules } from './entries.rules.js';
import { Harness, type StoreFixture } from './harness.js';
import { inboxRules } from './inbox.rules.js';
import { indexRules } from './index.rules.js';
import { limitRules } from './limits.rules.js';
import { livenessRules } from './liveness.rules.js';
import { overviewRules } from './overview.rules.js';
import { raceRules } from './races.rules.js';
import { releaseRules } from './releases.rules.js';
import { renewalRules } from './renewals.rules.js';
import { rowRules } from './rows.rules.js';
import { storedTaskRules } from './stored-tasks.rules.js';
import { versionRules } from './versions.rules.js';

export type { StoreFixture } from './harness.js';

/**
 * The contract in lib/core/store/task-store.ts, as tests that every store must pass. What needs a store's own means
 * (a failing server, an edit in SQL, `transaction`) is tested beside that store.
 *
 * @param createFixture gives a new, empty place each time
 */
export function describeStore(
  name: string,
  createFixture: () => StoreFixture | Promise<StoreFixture>,
  { hasInbox = true } = {},
) {
  describe(`${name} keeps the store contract`, () => {
    const harness = new Harness();
    beforeAll(async () => harness.open(await createFixture()));
    afterAll(() => harness.close());

    describe('rows', () => rowRules(harness));
    describe('races', () => raceRules(harness));
    describe('due rows', () => dueRules(harness));
    describe('limits and groups', () => limitRules(harness));
    describe('renewals', () => renewalRules(harness));
    describe('releases', () => releaseRules(harness));
    describe('entries', () => entryRules(harness));
    describe('liveness', () => livenessRules(harness));
  });

  describe(`${name} finds its rows`, () => {
    const harness = new Harness();
    beforeAll(async () => harness.open(await createFixture()));
    afterAll(() => harness.close());
    indexRules(harness);
  });

  if (hasInbox) describe(`${name} has an inbox`, () => inboxRules(createFixture));
  describe(`${name} under two engines`, () => engineRules(createFixture));
  describe(`${name} with stored tasks and followers`, () => storedTaskRules(createFixture));
  describe(`${name} keeps checkpoints`, () => checkpointRules(createFixture));
  describe(`${name} gives an overview`, () => overviewRules(createFixture));
  describe(`${name} with versions`, () => versionRules(createFixture));
}
