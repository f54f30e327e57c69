const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * share)];

export const median = (values) => quantile(values, 0.5);

export const range = (length) => Array.from({ length }, (_, index) => index);

/** Each round's own ratio, so that a slow spell of the machine falls on both sides. */
export const ratios = (tops, bottoms) => tops.map((top, round) => top / bottoms[round]);

/** Three significant digits. */
export const show = (value) => Number(value.toPrecision(3)).toLocaleString('en-US');

/** The median, and the lower and upper quartiles. */
export function summarize(values, unit = '') {
  if (values.length === 1) return `${show(values[0])}${unit}`;
  const [low, high] = [0.25, 0.75].map((share) => show(quantile(values, share)));
  return `${show(median(values))}${unit} (${low} to ${high})`;
}

export const atMost = (limit, value) => `at most ${limit}: ${value <= limit ? 'met' : 'MISSED'}`;
export const atLeast = (limit, value) => `at least ${limit}: ${value >= limit ? 'met' : 'MISSED'}`;

/**
 * Calls each contender once a round, one at a time, and swaps their order every round.
 *
 * @returns each contender's results, without those of the warm-up rounds
 */
export async function interleave({ warmUps, rounds }, contenders) {
  const results = contenders.map(() => []);
  for (let round = -warmUps; round < rounds; round++) {
    const order = range(contenders.length);
    for (const index of round % 2 ? order.reverse() : order) {
      const result = await contenders[index]();
      if (round >= 0) results[index].push(result);
    }
  }
  return results;
}
