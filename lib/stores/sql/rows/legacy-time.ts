import { offsetsOf } from '../../../core/schedule/time-zone.js';
import { DAY_MS } from '../../../core/options/values.js';
import type { Dialect } from '../dialects/dialect.js';

/** The `time` column, which holds the wall clock of the Java scheduler's host, in whole seconds. */
export interface LegacyTime {
  /** What to select, for `read`. */
  selection: string;
  /** Epoch milliseconds, or `NaN` if there is no valid time. */
  read(selected: unknown): number;
  /** SQL for the instant. */
  write(time: number): string;
}

/** @param zone An IANA name or an offset. Default: the database session's. */
export function legacyTime(dialect: Dialect, columnType: string, zone?: string): LegacyTime {
  // A `timestamptz` holds an instant, whoever wrote it.
  if (zone === undefined || columnType === 'timestamptz') {
    return {
      selection: dialect.timeAsSeconds,
      read: (seconds) => Math.floor(Number(seconds ?? NaN) * 1000),
      write: (time) => dialect.timeFromSeconds(Math.floor(time / 1000), columnType),
    };
  }
  // Converted here, because MySQL knows zones by name only after its zone tables have been loaded.
  const offsetAt = offsetsOf(zone);
  return {
    selection: dialect.timeAsText,
    read(text) {
      const wall = Date.parse(`${String(text).replace(' ', 'T')}Z`);
      if (Number.isNaN(wall)) return NaN;
      const readings = [wall - offsetAt(wall - DAY_MS), wall - offsetAt(wall + DAY_MS)];
      const valid = readings.filter((time) => time + offsetAt(time) === wall);
      // In a repeated hour the later reading is the safe one: it cannot end the other program's lock early.
      return Math.max(...(valid.length > 0 ? valid : readings));
    },
    write: (time) => `'${new Date(time + offsetAt(time)).toISOString().slice(0, 19).replace('T', ' ')}'`,
  };
}
