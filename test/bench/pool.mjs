// `npm run bench:pool`: forEach against a bare loop with as many workers, both inside a locked run, and forEach's peak
// memory as the list grows.
import { sized } from './harness/arguments.mjs';
import { atMost, interleave, median, ratios, show } from './harness/stats.mjs';
import { startPool } from './harness/subject.mjs';
import { printTable } from './harness/table.mjs';
import { poolSpeed } from './measures/pool-speed.mjs';

const MEMORY = {
  rounds: sized(3, 1),
  warmUps: 0,
  counts: sized([100_000, 1_000_000], [1000, 10_000]),
  target: 1.2,
};

/** For each of the two counts, the peaks and the live heaps of its rounds. */
async function memoryOf(contender, work) {
  const measureAt = (count) => async () => {
    const subject = await startPool('weighing generator', work);
    const result = await subject.call('measure', contender, count);
    await subject.stop();
    return result;
  };
  const results = await interleave(MEMORY, MEMORY.counts.map(measureAt));
  const pick = (field) => results.map((rounds) => rounds.map((round) => round[field]));
  return { peaks: pick('peakMiB'), heaps: pick('liveMiB') };
}

/** V8 takes more room as a process allocates. The live heap and the bare loop tell that from memory that we keep. */
async function* memory() {
  const both = (pair) => `${pair.map((values) => show(median(values))).join(' to ')} MiB`;
  const growth = ([few, many]) => median(ratios(many, few));
  for (const work of ['one event-loop turn', 'fails after a turn', 'fails at once']) {
    const { peaks, heaps } = await memoryOf('forEach', work);
    yield {
      item: work,
      'live heap': both(heaps),
      'resident peak': both(peaks),
      ratio: show(growth(peaks)),
      "bare loop's ratio": show(growth((await memoryOf('bare', work)).peaks)),
      target: atMost(MEMORY.target, growth(peaks)),
    };
  }
}

await printTable('The speed of forEach', () => poolSpeed('forEach'));
await printTable('The memory of forEach, from 100,000 to 1,000,000 items', memory);
