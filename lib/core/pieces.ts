/** The items in their order, in lists of at most `size`. */
export function inPieces<T>(items: T[], size: number): T[][] {
  const length = Math.ceil(items.length / size);
  return Array.from({ length }, (_, index) => items.slice(index * size, (index + 1) * size));
}
