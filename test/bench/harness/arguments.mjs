import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({
  options: {
    stores: { type: 'string' },
    small: { type: 'boolean' },
    alone: { type: 'boolean' },
    profile: { type: 'string' },
    rounds: { type: 'string' },
  },
  allowPositionals: true,
});

export const chosenMeasures = (all) => choose('measure', positionals, all);
export const chosenStores = (all, byDefault = []) =>
  choose('store', values.stores?.split(',') ?? byDefault, all);

/** `--small` shows that a measure works. Its figures then mean little. */
export const sized = (full, small) => (values.small ? small : full);

/** `--alone` leaves the rivals out of the backlog's measures, for a quick look at a change. */
export const isAlone = Boolean(values.alone);

/** `--rounds <n>` is for the backlog's measures, whose rounds are long. */
export const backlogRounds = Number(values.rounds ?? sized(3, 1));

/** `--profile <folder>` has the apps that are measured write V8's CPU profiles there. */
export const profileFolder = values.profile;

function choose(what, names, all) {
  const unknown = names.find((name) => !all.includes(name));
  if (unknown !== undefined) {
    console.error(`There is no ${what} "${unknown}". Choose from: ${all.join(', ')}.`);
    process.exit(2);
  }
  return names.length > 0 ? names : all;
}
