// `npm run bench:pool`: forEach against a bare loop with as many workers, both inside a locked run, and forEach's peak
// memory as the list grows. Rates are per second of CPU time, which other programs on the machine disturb least.
import { fork } from 'node:child_process';
import { cpus } from 'node:os';
import { bundle } from '../support/bundle.mjs';

const SPEED = { rounds: 21, warmUps: 3, count: 50_000, target: 0.8 };
const MEMORY = { rounds: 3, counts: [100_000, 1_000_000], target: 1.2 };

// Keeping names makes each named closure slow to create, which the real build does not.
const file = await bundle('test/bench/pool.subject.ts', { keepNames: false });

function startSubject(source, work) {
  const child = fork(file);
  return {
    measure: (contender, count) =>
      new Promise((resolve, reject) => {
        const onExit = (code) => reject(new Error(`The ${contender} process ended with ${code}`));
        child.once('exit', onExit).once('message', (result) => {
          child.off('exit', onExit);
          resolve(result);
        });
        child.send({ contender, source, work, count });
      }),
    stop: () => child.disconnect(),
  };
}

function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * share)];
}

const median = (values) => quantile(values, 0.5);

function describeRatios(ratios, isMet) {
  return {
    ratio: median(ratios).toFixed(2),
    quartiles: [0.25, 0.75].map((share) => quantile(ratios, share).toFixed(2)).join(' to '),
    target: isMet(median(ratios)) ? 'met' : 'MISSED',
  };
}

async function compareSpeed(source, work) {
  const subject = startSubject(source, work);
  const rates = { bare: [], forEach: [] };
  for (let round = -SPEED.warmUps; round < SPEED.rounds; round++) {
    for (const name of round % 2 ? ['bare', 'forEach'] : ['forEach', 'bare']) {
      const { itemsPerSecond } = await subject.measure(name, SPEED.count);
      if (round >= 0) rates[name].push(itemsPerSecond);
    }
  }
  subject.stop();
  const ratios = rates.forEach.map((rate, round) => rate / rates.bare[round]);
  return {
    'bare items/s': Math.round(median(rates.bare)),
    'forEach items/s': Math.round(median(rates.forEach)),
    ...describeRatios(ratios, (ratio) => ratio >= SPEED.target),
  };
}

async function compareMemory(source, work) {
  const [few, many] = [[], []];
  for (let round = 0; round < MEMORY.rounds; round++) {
    for (const [index, peaks] of [few, many].entries()) {
      const subject = startSubject(source, work);
      peaks.push((await subject.measure('forEach', MEMORY.counts[index])).peakMiB);
      subject.stop();
    }
  }
  const ratios = many.map((peak, round) => peak / few[round]);
  return {
    [`MiB at ${MEMORY.counts[0]}`]: Math.round(median(few)),
    [`MiB at ${MEMORY.counts[1]}`]: Math.round(median(many)),
    ...describeRatios(ratios, (ratio) => ratio <= MEMORY.target),
  };
}

async function report(title, cases, compare) {
  const rows = {};
  for (const [source, work] of cases) rows[`${source}, ${work}`] = await compare(source, work);
  console.log(`\n${title}`);
  console.table(rows);
}

console.log(`Node ${process.version} on ${cpus().length} x ${cpus()[0].model}`);
await report(
  `Speed by source and item, median of ${SPEED.rounds} interleaved rounds. Target: at least ${SPEED.target}.`,
  [
    ['generator', 'empty'],
    ['generator', 'one event-loop turn'],
    ['async generator', 'empty'],
  ],
  compareSpeed,
);
await report(
  `Peak resident memory, median of ${MEMORY.rounds} fresh processes. Target: at most ${MEMORY.target}.`,
  [
    ['generator', 'one event-loop turn'],
    ['generator', 'failing'],
  ],
  compareMemory,
);
