import { atLeast, atMost, median, ratios, summarize } from './stats.mjs';
import { TITLES } from './stores.mjs';

const verdict = (limits, value) =>
  limits.atMost ? atMost(limits.atMost, value) : limits.atLeast ? atLeast(limits.atLeast, value) : '';

/** A row for the rounds of one contender. The target, if there is one, is for their median. */
export function valueRow(name, figure, values, { unit, ...limits } = {}) {
  const [value, target] = [summarize(values, unit), verdict(limits, median(values))];
  return { store: TITLES[name], figure, value, against: '', ratio: '', target };
}

/** The same for two contenders. The target is for the ratio of the first to the second. */
export function ratioRow(name, figure, [values, others], { unit, ...limits }) {
  return {
    ...valueRow(name, figure, values, { unit }),
    against: summarize(others, unit),
    ratio: summarize(ratios(values, others)),
    target: verdict(limits, median(ratios(values, others))),
  };
}

/** In Markdown, as the docs have it. `measure` yields one object of texts for each row, which is printed at once. */
export async function printTable(title, measure) {
  let widths;
  const print = (cells) => {
    widths = widths.map((width, column) => Math.max(width, cells[column].length));
    console.log(`| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`);
  };
  console.log(`\n${title}\n`);
  for await (const row of measure()) {
    if (!widths) {
      widths = Object.values(row).map((cell) => cell.length);
      print(Object.keys(row));
      print(widths.map(() => '---'));
    }
    print(Object.values(row));
  }
  if (!widths) console.log('Not measured on these stores.');
}
