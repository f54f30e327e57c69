// npm run simulate:faults -- [part of a fault's name, or its theme] [--pin]
// Plants each fault in a bundle, never in the source, and plays seeds until its check notices. The search starts at the seed
// that caught the fault last, which `--pin` notes.
import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { loadSimulation } from './load.mjs';
import { PLANTED_FAULTS } from './planted-faults.mjs';

const MAX_SEEDS = 10_000;
const SEEDS_FILE = new URL('planted/seeds.json', import.meta.url);
const pinnedSeeds = JSON.parse(readFileSync(SEEDS_FILE, 'utf8'));

/** The edited sources by path. */
function applyEdits(edits) {
  const sources = new Map();
  for (const [file, text, replacement] of edits) {
    const path = fileURLToPath(new URL(`../../lib/${file}`, import.meta.url));
    const parts = (sources.get(path) ?? readFileSync(path, 'utf8').replaceAll('\r\n', '\n')).split(text);
    if (parts.length !== 2) {
      throw new Error(
        `lib/${file} has ${JSON.stringify(text)} ${parts.length - 1} times. Update the fault in test/simulation/planted.`,
      );
    }
    sources.set(path, parts.join(replacement));
  }
  return sources;
}

async function firstSeedToCatch({ name, check, edits, theme = 'mixed' }, healthy) {
  const from = pinnedSeeds[name] ?? healthy.firstSeedOf(theme);
  const sources = applyEdits(edits);
  const load = ({ path }) => (sources.has(path) ? { contents: sources.get(path), loader: 'ts' } : undefined);
  const faulty = await loadSimulation([
    { name: 'plant', setup: (build) => build.onLoad({ filter: /\.ts$/ }, load) },
  ]);
  const fails = async ({ simulate }, seed) =>
    (await simulate(seed)).violations.some((each) => each.check === check);
  for (let seed = from; seed < from + MAX_SEEDS; seed++) {
    if (healthy.themeOf(seed).name !== theme) continue;
    if ((await fails(faulty, seed)) && !(await fails(healthy, seed))) return seed;
  }
  throw new Error(`It survived ${MAX_SEEDS} seeds.`);
}

Error.stackTraceLimit = 0;
const healthy = await loadSimulation();
const { values, positionals } = parseArgs({ options: { pin: { type: 'boolean' } }, allowPositionals: true });
const [wanted = ''] = positionals;
const faults = PLANTED_FAULTS.filter(({ name, theme }) => theme === wanted || name.includes(wanted));
let caught = 0;
for (const fault of faults) {
  try {
    const seed = (pinnedSeeds[fault.name] = await firstSeedToCatch(fault, healthy));
    console.log(`${fault.name}: caught by ${fault.check} at seed ${seed}`);
    caught++;
  } catch (error) {
    console.log(`${fault.name}: NOT CAUGHT by ${fault.check}. ${error.message}`);
    process.exitCode = 1;
  }
}
if (values.pin) writeFileSync(SEEDS_FILE, `${JSON.stringify(pinnedSeeds, null, 2)}\n`);
console.log(`${caught} of ${faults.length} faults were caught.`);
