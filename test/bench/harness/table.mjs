import { atLeast, atMost, median, ratios, summarize } from './stats.mjs';
import { TITLES } from './stores.mjs';

/** A row for the rounds of two contenders. The target, if there is one, is for the ratio of the first to the second. */
export function ratioRow(name, figure, [values, others], { unit, ...limits }) {
  const ratio = median(ratios(values, others));
  return {
    store: TITLES[name],
    figure,
    value: summarize(values, unit),
    against: summarize(others, unit),
    ratio: summarize(ratios(values, others)),
    target: limits.atMost
      ? atMost(limits.atMost, ratio)
      : limits.atLeast
        ? atLeast(limits.atLeast, ratio)
        : '',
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
