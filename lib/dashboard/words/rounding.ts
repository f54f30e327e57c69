/** For a value that `JSON.parse` made. A 64-bit id would reach the job rounded, as somebody else's id. */
export function describeRounding(value: unknown): string | undefined {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return undefined;
  return `A number near ${value} is too large to be kept exactly. Put it in double quotes.`;
}
