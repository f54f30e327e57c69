// Rare races, each cut down to its few steps, because a seed stops reaching one when the engine changes.
import { describe, expect, test } from '@jest/globals';
import { setPaused } from '../../lib/core/machine/commands/commands.js';
import { claimPending } from '../../lib/core/machine/leases/claim.js';
import { abandon } from '../../lib/core/machine/leases/lease.js';
import { declare } from '../../lib/core/machine/ticks/declare.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { resolveTaskOptions } from '../../lib/core/options/task-options.js';
import { settledDraft } from '../../lib/core/views/task-views.js';
import { MINUTE, Row } from '../core/row.js';
import { LEASE, never, Rig, storeDown } from '../engine/rig.js';

describe('the state machine', () => {
  test('a gap never spans a tick that is still due', () => {
    const row = new Row({ everyMs: MINUTE, catchUp: 'all' });
    row.command((draft) => setPaused(draft, true));
    row.at(1.5 * MINUTE).command((draft) => setPaused(draft, false));
    row.at(2.5 * MINUTE).command((draft) => setPaused(draft, true));
    row.at(3.5 * MINUTE).command((draft) => setPaused(draft, false));

    expect(row.runAll()).toEqual([2 * MINUTE]);
    expect(row.gaps).toEqual([
      ['paused', MINUTE, MINUTE, 1],
      ['paused', 3 * MINUTE, 3 * MINUTE, 1],
    ]);
  });

  test("a late success drops its tick's retry, even after another attempt has failed", () => {
    const row = new Row({ everyMs: 60 * MINUTE, retries: 2, retryDelayMs: 0 });
    const first = row.at(60 * MINUTE).claim();
    row.release(row.at(61 * MINUTE).claim(), 'failed');
    row.release(first, 'succeeded');

    expect(row.runAll()).toEqual([]);
  });

  describe.each(['tick', 'trigger'])('a late success of a %s, once its retry is claimed,', (origin) => {
    function claimRetry() {
      const row = new Row({ everyMs: 60 * MINUTE, retries: 2, retryDelayMs: 0 });
      if (origin === 'tick') row.at(60 * MINUTE);
      else row.command((draft) => trigger(draft, { runId: 'trigger' }));
      const first = row.claim();
      const retry = row.at(row.now + MINUTE).claim();
      expect(retry).toMatchObject({ origin, attempt: 2 });
      return { row, first, retry };
    }

    test.each([
      ['given back', 0],
      ['reaped and then given back', MINUTE],
    ])('stands if that claim is %s', (_, delayMs) => {
      const { row, first, retry } = claimRetry();
      row.at(row.now + delayMs).release(first, 'succeeded');
      row.apply((draft) => abandon(draft, retry));

      expect(row.claim()).toBeUndefined();
    });

    test('is not followed by another if that retry fails', () => {
      const { row, first, retry } = claimRetry();
      row.release(first, 'succeeded');

      expect(row.release(retry, 'failed').willRetry).toBe(false);
    });
  });

  test('a late success leaves the retries of a newer tick alone', () => {
    const row = new Row({ everyMs: 60 * MINUTE, retries: 1 });
    const first = row.at(60 * MINUTE).claim();
    const second = row.at(120 * MINUTE).claim();
    row.release(first, 'succeeded');

    expect(row.release(second, 'failed').willRetry).toBe(true);
  });

  test("a late success leaves another trigger's retries alone", () => {
    const row = new Row({ retries: 1 });
    row.command((draft) => trigger(draft, { runId: 'first' }));
    const first = row.claim();
    row.at(MINUTE).command((draft) => trigger(draft, { runId: 'second' }));
    row.release(row.claim(), 'failed');
    row.release(first, 'succeeded');

    expect(row.state.retries).toMatchObject([{ retryOf: 'second' }]);
  });

  test('giving back a claim that never landed does not repeat the trigger that a rival ran', () => {
    const row = new Row({});
    row.command((draft) => trigger(draft, { runId: 'trigger' }));
    const before = row.row;
    const offered = row.apply((draft) => claimPending(draft, 'never-landed', row.terms)).holder;
    row.row = before;
    row.claim('rival');
    row.at(MINUTE).apply((draft) => abandon(draft, offered));

    expect(row.claim()).toBeUndefined();
  });

  test('a tick whose claim was answered after its timeoutMs still runs', () => {
    const row = new Row({ everyMs: MINUTE, timeoutMs: 1000 });
    const offered = row.at(MINUTE).claim();
    row.at(MINUTE + 2000).apply((draft) => abandon(draft, offered));

    expect(row.at(MINUTE + 3000).runAll()).toEqual([MINUTE]);
    expect(row.history.map(({ status }) => status)).toEqual(['lost', 'succeeded']);
  });

  test('the retry of a dead run becomes overdue, even while nobody can write that the run has ended', () => {
    const row = new Row({ retries: 1, retryDelayMs: MINUTE });
    row.command((draft) => trigger(draft, { runId: 'trigger' }));
    row.claim();
    const isOverdueAt = (now) => settledDraft(row.row, now, { newId: () => 'id' } as any).state.overdue;

    expect(isOverdueAt(LEASE + 2 * MINUTE - 1)).toBeUndefined();
    expect(isOverdueAt(LEASE + 2 * MINUTE)).toBe(true);
  });

  test('a tick that waited behind a run, and then gave way to a newer one, is not overdue at once', () => {
    const row = new Row({ everyMs: 10 * MINUTE, catchUp: 'latest' });
    row.terms = { ...row.terms, leaseMs: 50 * MINUTE };
    const run = row.call();
    row.at(20 * MINUTE - 1).release(run);
    row.at(20 * MINUTE).apply();
    expect(row.gaps).toEqual([['missed', 10 * MINUTE, 10 * MINUTE, 1]]);
    expect(row.state.overdue).toBeUndefined();

    row.at(21 * MINUTE).apply();
    expect(row.state.overdue).toBe(true);
  });

  test('a list of live instances from before a host came back cannot strike it off', () => {
    const row = new Row({ everyMs: MINUTE });
    const stale = { at: 10 * MINUTE, bootIds: new Set(['old']) };
    row.at(11 * MINUTE).declare({ everyMs: MINUTE });
    const { declaration } = resolveTaskOptions({ everyMs: 5 * MINUTE }, LEASE);
    row.apply((draft) => declare(draft, declaration, stale), 'old');

    expect(row.state.declaration.schedule).toEqual({ everyMs: MINUTE });
  });
});

describe('the engine', () => {
  const hostsOf = async (rig) => (await rig.store.read('job')).rows[0].state.hosts.length;

  test('an instance that was struck off declares again, even if the reply that says so is lost', async () => {
    const rig = new Rig();
    const [a, b] = [rig.instance(), rig.instance()];
    await a.host('job', () => {});
    a.intercept = storeDown;
    await rig.advance(2 * LEASE);
    await b.host('job', () => {});
    expect(await hostsOf(rig)).toBe(1);

    a.intercept = (send, method) => (method === 'heartbeat' ? send().then(storeDown) : send());
    await rig.advance(LEASE / 2);
    a.intercept = (send) => send();
    await rig.advance(LEASE);

    expect(await hostsOf(rig)).toBe(2);
  });

  test('the answer to a declaration from before a lapse does not stand in for a new one', async () => {
    const rig = new Rig();
    const [a, b] = [rig.instance(), rig.instance()];
    const answerLate = (send) => send().then((answer) => rig.sleep(3 * LEASE).then(() => answer));
    a.intercept = (send, method) => (method === 'change' ? answerLate(send) : send());
    void a.host('job', () => {});
    await rig.advance(0);
    a.intercept = storeDown;
    await rig.advance(2 * LEASE);
    await b.host('job', () => {});
    expect(await hostsOf(rig)).toBe(1);

    a.intercept = (send) => send();
    await rig.advance(2 * LEASE);

    expect(await hostsOf(rig)).toBe(2);
  });

  test('a renewal that is slow to reach the store does not bring timeoutMs forward', async () => {
    const rig = new Rig();
    const a = rig.instance();
    let signal;
    void a.run('job', (run) => ((signal = run.signal), never()), { timeoutMs: 20_000 });
    await rig.advance(0);
    a.intercept = (send, method) => (method === 'change' ? rig.sleep(4000).then(send) : send());
    await rig.advance(18_000);
    expect(signal.aborted).toBe(false);

    await rig.advance(1999);
    expect(signal.reason.code).toBe('TIMED_OUT');
  });

  test('shutdown waits until a claim that it will not run has been given back', async () => {
    const rig = new Rig();
    const a = rig.instance({ shutdownTimeoutMs: 0 });
    await a.host('job', () => {}, { everyMs: MINUTE });
    a.intercept = (send, method) => (method === 'change' ? rig.sleep(100).then(send) : send());
    await rig.advance(MINUTE + 50);
    const holderAtClose = a.engine
      .close()
      .then(async () => (await rig.store.read('job')).rows[0].state.holder);
    await rig.advance(1000);

    expect(await holderAtClose).toBeUndefined();
  });
});
