// Rounds, and the places of groups. The rule is the library's own, so these show that a store gives it what it needs.
import { randomUUID } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { groupsOf, queueOf } from '../../lib/core/limits/queues.js';
import { Round } from '../../lib/core/limits/round.js';
import { claimCall } from '../../lib/core/machine/leases/claim.js';
import { release } from '../../lib/core/machine/leases/lease.js';
import { schedule, unschedule } from '../../lib/core/machine/stored/stored-commands.js';
import { storedClaim } from '../../lib/core/machine/stored/stored-task.js';
import { type Step, transition } from '../../lib/core/machine/transition.js';
import { resolveHandler } from '../../lib/core/options/stored-options.js';
import type { Decide, StoreConnection } from '../../lib/core/store/task-store.js';
import type { TaskHandlerOptions } from '../../lib/core/task.types.js';
import { changeUntilDone, type Harness, instance, newKey, range, write } from './harness.js';

const HOUR = 3_600_000;
const ACTOR = { bootId: 'boot', instanceId: 'conformance', leaseMs: HOUR, keepMs: HOUR, newId: randomUUID };
const TERMS = { timeoutMs: HOUR, leaseMs: HOUR, minHoldMs: 0 };

const applying =
  (step: Step<unknown>): Decide =>
  (row, now) =>
    transition(row, [step], now, ACTOR).write;

const succeed: Step<unknown> = (draft) =>
  release(draft, draft.state.holder, { status: 'succeeded', elapsedMs: 0 });

export function limitRules(harness: Harness) {
  /** A new handler. Its tasks' keys start with their group's name, or with `none`. */
  function newHandler(options: TaskHandlerOptions = {}) {
    const name = newKey("报告 '");
    const book = (keys: string[], group?: string, { inMs = 0, handler = name, store = harness.store } = {}) =>
      changeUntilDone(
        store,
        keys,
        applying((draft) =>
          schedule(draft, { definition: { handler, at: draft.now + inMs, options: { group } } }),
        ),
      );

    async function add(count: number, group?: string, how?: Parameters<typeof book>[2]) {
      const keys = range(count).map(() => newKey(group ?? 'none'));
      await book(keys, group, how);
      return keys;
    }

    /** One round, with the releases of `ending` in its change. Gives the keys whose claim has landed. */
    async function take(limit: number, { store = harness.other, ending = [] as string[] } = {}) {
      const settings = resolveHandler(name, options, HOUR);
      for (let left = ending; ; left = []) {
        const round = new Round(name, settings.limits, limit, []);
        const [picked, granted] = [[] as string[], new Set<string>()];
        const claim: Step<unknown> = (draft) => {
          const { key } = draft.row;
          if (left.includes(key)) succeed(draft);
          else if (storedClaim(settings, () => round.permitFor(key))(draft, randomUUID(), TERMS))
            granted.add(key);
        };
        const onFound = (keys: string[]) => void picked.push(...keys);
        const targets = left.map((key) => ({ key, create: false }));
        const statuses = await store.change(targets, applying(claim), {
          due: [{ queue: name, limit, except: [], round, onFound }],
        });
        expect(statuses).toHaveLength(left.length + picked.length);
        if (!round.isLost)
          return picked.filter((key, at) => granted.has(key) && statuses[left.length + at] === 'done');
      }
    }

    const line = () => harness.other.listGroups(name, 100, 0);
    return { name, add, book, take, line };
  }

  const end = (keys: string[], store = harness.store) => changeUntilDone(store, keys, applying(succeed));
  async function pruneAll() {
    for (let after: string; (after = await harness.store.pruneGroups(7, after)) !== undefined;);
  }
  const groupsIn = (keys: string[]) => keys.map((key) => key.slice(0, key.lastIndexOf('-')));

  it('gives each group a turn before any gets a second, also the tasks with no group', async () => {
    const { add, take } = newHandler();
    const groups = ['big', 'Big', 'big ', `租户 '"\\😀`, undefined];
    for (const group of groups) await add(group === 'big' ? 50 : 3, group);
    const taken: string[] = [];
    for (const limit of [1, 2, 1, 1, 3, 2, 5]) taken.push(...(await take(limit)));
    const laps = range(3).map((lap) => groupsIn(taken.slice(5 * lap, 5 * lap + 5)).sort());
    expect(laps).toEqual(Array(3).fill(groups.map((group) => group ?? 'none').sort()));
  });

  it('counts the runs that hold a key, and frees a slot with a release in the same change', async () => {
    const { add, take } = newHandler({ concurrency: 3 });
    await add(5);
    await add(5, 'a');
    const running = await take(10);
    expect([running.length, await take(10)]).toEqual([3, []]);
    expect(await take(10, { ending: running.slice(0, 2) })).toHaveLength(2);
    expect(await take(10)).toEqual([]);
  });

  it('counts a run toward the handler and the group that it started under, and no direct call', async () => {
    const { name, add, book, take } = newHandler({ concurrency: 4, perGroup: { concurrency: 1 } });
    const other = newHandler({ concurrency: 1 });
    const [[regrouped], [moved, dropped], [called]] = [
      await add(1, 'a'),
      await add(2),
      await add(1, undefined, { inMs: HOUR }),
    ];
    expect(await take(10)).toHaveLength(3);
    await book([regrouped], 'b', { inMs: HOUR });
    await book([moved], undefined, { handler: other.name, inMs: HOUR });
    await changeUntilDone(harness.store, [dropped], applying(unschedule));
    await changeUntilDone(
      harness.store,
      [called],
      applying((draft) => claimCall(draft, 'call', TERMS)),
    );
    expect((await harness.other.readLimits(name, [])).runs).toEqual(
      new Map([
        [name, 2],
        [queueOf(name, 'a'), 1],
      ]),
    );

    await add(1, 'a');
    await add(2, 'b');
    await other.add(1);
    expect([groupsIn(await take(10)), (await other.take(10)).length]).toEqual([['b'], 1]);
    await end([regrouped]);
    expect(groupsIn(await take(10))).toEqual(['a']);
  });

  it('takes a full group out of the line until one of its runs ends', async () => {
    const { name, add, take, line } = newHandler({ perGroup: { concurrency: 2 } });
    await add(20, 'full');
    await add(5);
    const running = await take(10);
    expect(groupsIn(running).sort()).toEqual([...Array(2).fill('full'), ...Array(5).fill('none')]);
    const polled = async () =>
      (await harness.other.poll({ withinMs: 0, queues: [groupsOf(name)] })).queues.size;
    expect([await line(), await polled()]).toEqual([[], 0]);
    await end(running.filter((key) => key.startsWith('full')).slice(1));
    expect([await line(), await polled()]).toEqual([[queueOf(name, 'full')], 1]);
    expect(groupsIn(await take(10))).toEqual(['full']);
  });

  it('keeps the claims of a handler and of each group, also after their runs', async () => {
    const { add, take } = newHandler({
      rate: { max: 5, perMs: HOUR },
      perGroup: { rate: { max: 2, perMs: HOUR } },
    });
    await add(2, 'a');
    await end(await take(10));
    await pruneAll();
    await add(3, 'a');
    await add(3, 'b');
    expect(groupsIn(await take(10))).toEqual(['b', 'b']);
    await add(3);
    expect([groupsIn(await take(10)), await take(10)]).toEqual([['none'], []]);
  });

  it('brings a group forward for an earlier task, and does not put it back for a later one', async () => {
    const { name, add, take, line } = newHandler();
    await add(1, 'a', { inMs: HOUR });
    expect([await line(), await take(1)]).toEqual([[], []]);
    const due = await add(1, 'a');
    await add(1, 'a', { inMs: 2 * HOUR });
    expect(await take(5)).toEqual(due);
    const { now, queues } = await harness.other.poll({ withinMs: 3 * HOUR, queues: [groupsOf(name)] });
    expect(Math.round((queues.get(groupsOf(name)) - now) / HOUR)).toBe(1);
  });

  it('loses no task that joins a group while rounds and pruning find it empty', async () => {
    const { add, take } = newHandler();
    const [added, taken] = [[] as string[], [] as string[]];
    let isAdding = true;
    const work = async () => {
      while (isAdding) taken.push(...(await take(5)));
    };
    const prune = async () => {
      while (isAdding) await harness.store.pruneGroups(1000);
    };
    const addAll = async () => {
      for (const id of range(150)) added.push(...(await add(1, `g${id >> 1}`)));
      isAdding = false;
    };
    await Promise.all([work(), prune(), addAll()]);
    for (let more; (more = await take(200)).length > 0;) taken.push(...more);
    expect(taken.sort()).toEqual(added.sort());
  });

  it('keeps the limits among those who race', async () => {
    const { add, take } = newHandler({ concurrency: 40, perGroup: { rate: { max: 7, perMs: HOUR } } });
    await add(60);
    for (const group of ['a', 'b', 'c']) await add(20, group);
    const taken: string[] = [];
    const drain = async (store: StoreConnection) => {
      for (let more; (more = await take(3, { store })).length > 0;) taken.push(...more);
    };
    await Promise.all([harness.store, harness.other, harness.store, harness.other].map(drain));
    await drain(harness.store);
    const count = (group: string) => groupsIn(taken).filter((each) => each === group).length;
    expect([new Set(taken).size, ...['a', 'b', 'c', 'none'].map(count)]).toEqual([40, 7, 7, 7, 19]);
  });

  it('counts the backlog over all groups, and forgets each group that has nothing left', async () => {
    const { name, add, take } = newHandler({ perGroup: { rate: { max: 5, perMs: 1 } } });
    const dropped = [...(await add(1, 'far', { inMs: 1000 * HOUR })), ...(await add(2, 'due'))];
    await add(1, 'later', { inMs: HOUR });
    await add(1);
    const since = (await harness.row(dropped[1])).state.stored.at;
    expect(await harness.other.readBacklogs(['no such', name], 0)).toEqual([
      { tasks: 0 },
      { tasks: 3, since },
    ]);
    await changeUntilDone(harness.store, dropped, applying(unschedule));
    await add(1, 'done');
    await take(5);
    await add(1, 'kept');
    await pruneAll();
    expect(await harness.other.listGroups(name, 100)).toEqual(
      ['kept', 'later'].map((group) => queueOf(name, group)),
    );
    expect(
      (await harness.other.readLimits(name, [queueOf(name, 'far')])).usages.get(queueOf(name, 'far')) ?? {},
    ).toEqual({});
  });

  it("brings back a group that got its place while the store's clock was ahead", async () => {
    const { name, line } = newHandler();
    const queue = queueOf(name, 'a');
    const calls = [{ queue, at: (await harness.now()) + HOUR, turn: 0 }];
    await changeUntilDone(harness.store, [newKey()], () => ({ ...write({ queue, wakeAt: 1 }), calls }));
    expect(await line()).toEqual([]);
    await pruneAll();
    expect(await line()).toEqual([queue]);
  });

  it("keeps an instance's limits with its heartbeat", async () => {
    const limited = instance(undefined, {
      limits: [{ handler: "报告 '", perGroup: { rate: { max: 1, perMs: 2 } } }],
    });
    await harness.store.heartbeat(limited, HOUR);
    expect((await harness.other.liveInstances()).rows).toContainEqual(limited);
    await harness.store.leave(limited.id);
  });
}
