// `npm run bench:pool`: forEach against a bare loop with as many workers, both inside a locked run, and forEach's peak
// memory as the list grows. Rates are per second of CPU time, which other programs on the machine disturb least.
import { fork } from 'node:child_process';
import { bundle } from '../support/bundle.mjs';
import { atLeast, atMost, interleave, median, ratios, show, summarize } from './harness/stats.mjs';
import { printTable } from './harness/table.mjs';

const SPEED = { rounds: 21, warmUps: 3, count: 50_000, target: 0.8 };
const MEMORY = { rounds: 3, warmUps: 0, counts: [100_000, 1_000_000], target: 1.2 };

// Keeping names makes each named closure slow to create, which the real build does not.
const file = await bundle('test/bench/pool.subject.ts', { keepNames: false });

function startSubject(source, work, execArgv = []) {
  const child = fork(file, { execArgv });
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

async function* speed() {
  for (const [source, work] of [
    ['generator', 'empty'],
    ['generator', 'one event-loop turn'],
    ['async generator', 'empty'],
  ]) {
    const subject = startSubject(source, work);
    const rateOf = (contender) => async () => (await subject.measure(contender, SPEED.count)).itemsPerSecond;
    const [ours, bare] = await interleave(SPEED, ['forEach', 'bare'].map(rateOf));
    subject.stop();
    yield {
      source,
      item: work,
      'forEach, items/s': show(median(ours)),
      'bare loop, items/s': show(median(bare)),
      ratio: summarize(ratios(ours, bare)),
      target: atLeast(SPEED.target, median(ratios(ours, bare))),
    };
  }
}

function peaksOf(contender, work, execArgv) {
  const peakAt = (count) => async () => {
    const subject = startSubject('generator', work, execArgv);
    const { peakMiB } = await subject.measure(contender, count);
    subject.stop();
    return peakMiB;
  };
  return interleave(MEMORY, MEMORY.counts.map(peakAt));
}

/** V8 enlarges its young generation as a process allocates. Two controls tell that from memory that we keep. */
async function* memory() {
  for (const work of ['one event-loop turn', 'fails after a turn', 'fails at once']) {
    const [few, many] = await peaksOf('forEach', work);
    const [bareFew, bareMany] = await peaksOf('bare', work);
    const [cappedFew, cappedMany] = await peaksOf('forEach', work, ['--max-semi-space-size=2']);
    yield {
      item: work,
      '100,000 items': `${show(median(few))} MiB`,
      '1,000,000 items': `${show(median(many))} MiB`,
      ratio: summarize(ratios(many, few)),
      target: atMost(MEMORY.target, median(ratios(many, few))),
      'bare loop': show(median(ratios(bareMany, bareFew))),
      'young generation capped': show(median(ratios(cappedMany, cappedFew))),
    };
  }
}

await printTable('The speed of forEach', speed);
await printTable('The peak resident memory of forEach', memory);
