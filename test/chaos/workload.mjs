// What the instances of a chaos run are given to do, and which checks judge each part of it.
import { readWholes } from '../e2e/harness/audit-shards.mjs';
import { readHistory, settledHistory, whenAvailable } from '../e2e/harness/audit.mjs';
import { waitFor } from '../support/wait-for.mjs';
import {
  countActivity,
  findExportViolations,
  findFollowerViolations,
  findShardViolations,
  findViolations,
  findWaitingViolations,
} from './checks.mjs';
import { LEASE_MS } from './faults.mjs';

const TERMS = { leaseMs: LEASE_MS, timeoutMs: 10 * LEASE_MS };
const TRIGGERED = 'triggered';
const LOCK = 'lock';
const SHARDED = 'sharded';
const EXPORT = 'export';
const PAGES = 12;
const CATCH_UPS = ['all', 'none', 'all', 'latest'];

export class Workload {
  #everyMs;
  #inShards;
  #keys;
  #stored;
  #followers;

  /** Every third key is a stored task. They are made after the boot, so a follower is owed all their successes. */
  constructor(keyCount, everyMs) {
    this.#everyMs = everyMs;
    this.#inShards = { ...TERMS, everyMs: 2 * everyMs, shards: 3, retries: 2, retryDelayMs: 20 };
    this.#keys = Array.from({ length: keyCount }, (_, index) => `job-${index}`);
    const all = this.#keys.map((key, index) => [key, { everyMs, catchUp: CATCH_UPS[index % 4] }]);
    this.#stored = all.filter((_, index) => index % 3 === 0);
    this.#followers = this.#stored
      .slice(0, 2)
      .map(([follows]) => [`after-${follows}`, { ...TERMS, follows }]);
    const declared = all.filter((_, index) => index % 3 !== 0);
    this.config = {
      fixture: 'test/chaos/chaos.app.ts',
      tasks: {
        ...Object.fromEntries(declared.map(([key, ticks]) => [key, { ...TERMS, ...ticks }])),
        [SHARDED]: this.#inShards,
      },
      exports: { [EXPORT]: { ...TERMS, everyMs } },
      pages: PAGES,
      handlers: { chaos: TERMS },
      followers: Object.fromEntries(this.#followers),
      triggered: { [TRIGGERED]: { ...TERMS, retries: 1, retryDelayMs: 20 } },
      locks: { [LOCK]: { ...TERMS, waitMs: 2 * LEASE_MS } },
      options: { leaseMs: 2 * LEASE_MS, pollMs: 200, history: { maxPerTask: 100_000 } },
    };
  }

  /** For the instance that outlives the others. It has only the followers, which may have to catch up. */
  get judgeConfig() {
    return { tasks: {}, exports: {}, handlers: {}, triggered: {}, locks: {}, options: { leaseMs: 30_000 } };
  }

  async scheduleStoredTasks(manager) {
    for (const [key, ticks] of this.#stored)
      await whenAvailable(() => manager.schedule(key, { handler: 'chaos', ...ticks }), `${key} to be stored`);
  }

  countTicks(ledger) {
    return ledger.all({ event: 'start' }).filter(({ key }) => this.#keys.includes(key)).length;
  }

  /** Whether every key has run since the ledger's position `from`, and a wait of each kind has ended. */
  hasAllRun(ledger, from, fromTick) {
    const starts = (key) => ledger.all({ event: 'start', key }, from);
    return (
      this.#keys.every((key) => starts(key).some(({ tick }) => tick >= fromTick)) &&
      [LOCK, SHARDED, EXPORT, ...this.#followers.map(([key]) => key)].every(
        (key) => starts(key).length > 0,
      ) &&
      ledger.all({ event: 'answer' }, from).length > 0
    );
  }

  /** Pauses the keys that tick, and gives their histories. */
  async endTicks(manager) {
    await Promise.all([SHARDED, EXPORT].map((key) => settledHistory(manager, key)));
    return Promise.all(this.#keys.map((key) => settledHistory(manager, key)));
  }

  async judge({ manager, ledger, histories, writes }) {
    const [figures, violations] = [{}, {}];
    const count = (name, number) => (figures[name] = (figures[name] ?? 0) + number);
    const note = (key, findings) => {
      for (const [name, found] of Object.entries(findings))
        (violations[name] ??= []).push(...found.map((detail) => ({ key, detail })));
    };
    const writesOf = (name) => writes.filter(({ task }) => task === name).map(({ token }) => Number(token));
    const evidenceOf = (key, history) => ({
      entries: ledger.all({ key }),
      history,
      writes: writesOf(key),
      everyMs: this.#everyMs,
      leaseMs: LEASE_MS,
    });

    for (const [index, key] of this.#keys.entries()) {
      const evidence = evidenceOf(key, histories[index]);
      for (const [name, number] of Object.entries(countActivity(evidence))) count(name, number);
      note(key, findViolations(evidence));
    }
    for (const [key, { follows }] of this.#followers) {
      const upstream = await readHistory(manager, follows);
      let findings;
      const hasCaughtUp = async () => {
        findings = findFollowerViolations({ ...evidenceOf(key, await readHistory(manager, key)), upstream });
        return findings.neverFollowed.length === 0;
      };
      // If it never does, the findings say so.
      await waitFor(hasCaughtUp, `${key} to catch up`, { intervalMs: 500 }).catch((error) => {
        if (!findings) throw error;
      });
      note(key, findings);
      count('successesFollowed', ledger.all({ event: 'start', key }).length);
    }
    for (const key of [TRIGGERED, LOCK])
      note(key, findWaitingViolations(evidenceOf(key, await readHistory(manager, key))));
    const wholes = await readWholes(manager, SHARDED);
    const writesOfShard = (index) => writesOf(`${SHARDED}/${index}`);
    note(SHARDED, findShardViolations({ ...evidenceOf(SHARDED), wholes, writesOf: writesOfShard }));
    count('shardsStarted', ledger.all({ event: 'start', key: SHARDED }).length);
    count(
      'shardsRetried',
      wholes.flatMap(({ attempts }) => attempts).filter(({ retryOf }) => retryOf).length,
    );
    const writesOfPage = writes.length > 0 && ((tick, page) => writesOf(`${EXPORT}/${tick}/${page}`));
    const exported = evidenceOf(EXPORT, await readHistory(manager, EXPORT));
    note(EXPORT, findExportViolations({ ...exported, pages: PAGES, writesOf: writesOfPage }));
    count('exportsResumed', ledger.all({ event: 'resume' }).filter(({ page }) => page > 0).length);
    count('triggersAwaited', ledger.all({ event: 'answer' }).length);
    count('locksTaken', ledger.all({ event: 'start', key: LOCK }).length);
    return { figures, violations };
  }
}
