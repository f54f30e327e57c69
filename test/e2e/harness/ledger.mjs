import { appendFileSync, closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { waitFor } from '../../support/wait-for.mjs';

/**
 * What really happened, in a file that the lock store knows nothing of. Each entry is one synchronous append,
 * so it survives a SIGKILL, and the entries of all processes stand in the order in which they were made.
 */
export class Ledger {
  #entries = [];
  #bytesRead = 0;

  constructor(path) {
    this.path = path;
    appendFileSync(path, '');
  }

  append(entry) {
    appendFileSync(this.path, `${JSON.stringify(entry)}\n`);
  }

  get length() {
    this.#readNewEntries();
    return this.#entries.length;
  }

  /** The entries that have every field of `pattern`, oldest first. `position` is the place in the ledger. */
  all(pattern = {}, fromPosition = 0) {
    this.#readNewEntries();
    const fields = Object.entries(pattern);
    return this.#entries
      .slice(fromPosition)
      .filter((entry) => fields.every(([name, value]) => entry[name] === value));
  }

  /** Resolves to the `count`th such entry. */
  waitFor(pattern, count = 1) {
    return waitFor(
      () => this.all(pattern)[count - 1],
      `${count} of ${JSON.stringify(pattern)} in the ledger`,
    );
  }

  /** Resolves to the `count`th such entry that is made from now on. */
  waitForMore(pattern, count = 1) {
    return this.waitFor(pattern, this.all(pattern).length + count);
  }

  #readNewEntries() {
    const file = openSync(this.path, 'r');
    const buffer = Buffer.alloc(fstatSync(file).size - this.#bytesRead);
    readSync(file, buffer, 0, buffer.length, this.#bytesRead);
    closeSync(file);
    const wholeLines = buffer.subarray(0, buffer.lastIndexOf('\n') + 1);
    this.#bytesRead += wholeLines.length;
    for (const line of wholeLines.toString().split('\n').slice(0, -1)) {
      this.#entries.push({ ...JSON.parse(line), position: this.#entries.length });
    }
  }
}
