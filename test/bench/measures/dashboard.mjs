import { launchChromium } from '../../support/launchers/chromium.mjs';
import { sized } from '../harness/arguments.mjs';
import { fillStore } from '../harness/fill.mjs';
import { atMost, interleave, median, ratios, show, summarize } from '../harness/stats.mjs';
import { createStore, STORES } from '../harness/stores.mjs';
import { LAST_RELEASE, startDashboard, stopAll } from '../harness/subject.mjs';
import { compare, COUNTS, storesOf } from './stored.mjs';

const READS = { warmUps: sized(3, 1), rounds: sized(9, 2) };
const SCROLLS = { warmUps: 1, rounds: sized(5, 1) };
const FRAMES = 200;

/** One read of the overview that has to go to the store, and a second that need not. */
async function readOverview(app) {
  const url = await app.call('url');
  // Any command makes the dashboard forget what it has read.
  const command = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' };
  await (await fetch(`${url}/api/tasks/declared-0/cancel`, command)).text();
  const read = async () => {
    const startedAt = performance.now();
    const answer = await fetch(`${url}/view/overview`);
    const text = await answer.text();
    if (!answer.ok) throw new Error(text);
    return { ms: performance.now() - startedAt, kib: Buffer.byteLength(text) / 1024 };
  };
  const cpuBefore = await app.call('cpuMs');
  const { ms, kib } = await read();
  const cpuMs = (await app.call('cpuMs')) - cpuBefore;
  return { ms, kib, cpuMs, sharedMs: (await read()).ms };
}

/** In apps of their own, since the timer that watches the event loop costs CPU time. */
async function longestBlocks(stores) {
  const blocks = [];
  for (const store of stores) {
    const app = await startDashboard(store, { watchBlocks: true });
    await interleave({ warmUps: 0, rounds: 3 }, [() => readOverview(app)]);
    blocks.push([await app.call('longestBlock')]);
    await app.stop();
  }
  return blocks;
}

export async function* overview() {
  for (const name of STORES) {
    const stores = await storesOf(name);
    const old = await fillStore(name, 'healthy', { release: LAST_RELEASE, count: COUNTS[0] });
    const apps = await Promise.all([
      ...stores.map((store) => startDashboard(store)),
      startDashboard(old, { release: LAST_RELEASE }),
    ]);
    const [many, few, released] = await interleave(
      READS,
      apps.map((app) => () => readOverview(app)),
    );
    await stopAll(apps);
    await old.drop();
    const time = { field: 'ms', unit: ' ms' };
    yield compare(name, `time, uncached, against ${LAST_RELEASE}`, [many, released], {
      ...time,
      target: 0.05,
    });
    yield compare(name, 'time, uncached', [many, few], time);
    yield compare(name, 'time, shared', [many, few], { field: 'sharedMs', unit: ' ms' });
    yield compare(name, "Node's CPU", [many, few], { field: 'cpuMs', unit: ' ms', target: 2 });
    yield compare(name, 'size', [many, few], { field: 'kib', unit: ' KiB', target: 2 });
    const blocks = await longestBlocks(stores);
    yield { ...compare(name, 'longest block', blocks, time), target: atMost(100, blocks[0][0].ms) };
  }
}

/** Runs in the page. Scrolls up by 200 px a frame, round and round, and gives the time of each frame. */
async function timeFrames(box, count) {
  const nextFrame = () => new Promise(requestAnimationFrame);
  const times = [];
  for (let last = await nextFrame(); times.length < count;) {
    box.scrollTop = box.scrollTop > 0 ? box.scrollTop - 200 : box.scrollHeight;
    const now = await nextFrame();
    times.push(now - last);
    last = now;
  }
  return times;
}

export async function* logScrolling() {
  const store = await createStore('sqlite');
  const app = await startDashboard(store);
  const url = await app.call('url');
  const runs = [await app.call('runWithLog', 200), await app.call('runWithLog', 50_000)];
  const browser = await launchChromium();
  const page = await browser.newPage();
  const scroll = (id) => async () => {
    await page.goto(`${url}?run=${id}`);
    const times = await page.locator('.log').evaluate(timeFrames, FRAMES);
    return { mean: times.reduce((sum, ms) => sum + ms) / FRAMES, longest: Math.max(...times) };
  };
  const results = await interleave(
    SCROLLS,
    runs.map(({ id }) => scroll(id)),
  );
  await Promise.all([browser.close(), app.stop()]);
  await store.drop();
  for (const field of ['mean', 'longest']) {
    const [short, full] = results.map((rounds) => rounds.map((round) => round[field]));
    yield {
      frame: field,
      [`${runs[0].kept} lines`]: summarize(short, ' ms'),
      [`${show(runs[1].kept)} lines, the limit`]: summarize(full, ' ms'),
      ratio: summarize(ratios(full, short)),
      target: field === 'mean' ? atMost(1.25, median(ratios(full, short))) : '',
    };
  }
}
