// A run's log is a fixed number of chunks. The first half fill once, and the second are reused in turn. So the log keeps
// its first and last lines within a bounded size, and nothing has to be deleted while the run goes on.
import type { LogChunk } from './entries.js';
import type { RunLog, RunLogLevel } from '../run.types.js';
import { showValue } from '../show-value.js';

export const LOG_CHUNKS = 16;
const HEAD_CHUNKS = 8;
const CHUNK_BYTES = 16 * 1024;
/** At six bytes of JSON each at worst, a line always fits into a chunk. */
export const MAX_LINE_LENGTH = 2000;

type Line = [seq: number, at: number, level: RunLogLevel, message: string];

export class LogLines {
  /** Each line is JSON text already, which also lets go of the larger string that it may have been cut from. */
  private readonly chunks: string[][] = [[]];
  private current = 0;
  private bytes = 0;
  private count = 0;

  /** Says which chunk has changed. */
  add(at: number, level: RunLogLevel, message: unknown): number {
    const line = JSON.stringify([
      ++this.count,
      at,
      level,
      showValue(message, MAX_LINE_LENGTH),
    ] satisfies Line);
    const bytes = Buffer.byteLength(line) + 1;
    if (this.bytes + bytes >= CHUNK_BYTES) {
      this.current = this.current === LOG_CHUNKS - 1 ? HEAD_CHUNKS : this.current + 1;
      this.chunks[this.current] = [];
      this.bytes = 0;
    }
    this.chunks[this.current]!.push(line);
    this.bytes += bytes;
    return this.current;
  }

  textOf(chunk: number): string {
    return `[${this.chunks[chunk]!.join(',')}]`;
  }
}

export function toRunLog(chunks: LogChunk[], after: number): RunLog {
  const all = chunks.flatMap(({ lines }) => JSON.parse(lines) as Line[]).sort(([a], [b]) => a - b);
  return {
    lines: all
      .filter(([seq]) => seq > after)
      .map(([seq, at, level, message]) => ({ seq, at: new Date(at), level, message })),
    dropped: (all.at(-1)?.[0] ?? 0) - all.length,
  };
}
