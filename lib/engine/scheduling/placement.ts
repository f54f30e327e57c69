const MIN_STEP_MS = 8;
const MAX_STEP_MS = 50;
/** A step of delay must be longer than a claim or two takes, or the less busy instance would not get there first. */
const ROUND_TRIPS_PER_STEP = 6;

/**
 * How long an instance lets due work wait before it asks for it. An idle one asks at once, and each doubling of the load
 * adds a step. So work goes to the instances with the least to do, although none knows of the others.
 *
 * @param load Its runs and open claims.
 */
export function placementDelayMs(load: number, roundTripMs: number): number {
  return stepMs(roundTripMs) * Math.log2(1 + load);
}

/** The same rule the other way round: up to which load an instance asks for work that has waited this long. */
export function loadAllowedAfter(waitedMs: number, roundTripMs: number): number {
  return roundTripMs === 0 ? Infinity : 2 ** (waitedMs / stepMs(roundTripMs)) - 1;
}

function stepMs(roundTripMs: number): number {
  // Under a manual clock no time passes, and a test expects each job at its tick.
  if (roundTripMs === 0) return 0;
  return Math.min(MAX_STEP_MS, Math.max(MIN_STEP_MS, ROUND_TRIPS_PER_STEP * roundTripMs));
}
