import { pathToFileURL } from 'node:url';
import { bundle } from '../support/bundle.mjs';

/** Bundles the simulation with the library's source, as the esbuild plugins leave it, and gives `simulate`. */
export async function loadSimulation(plugins = []) {
  // Keeping names redefines a property on every closure that is made, which is slow.
  const file = await bundle('test/simulation/simulate.ts', { plugins, keepNames: false });
  return (await import(pathToFileURL(file).href)).simulate;
}

export function describeViolations(violations) {
  return violations.slice(0, 5).map(({ check, message }) => `  ${check}: ${message}`);
}
