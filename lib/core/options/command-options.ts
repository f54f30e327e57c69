import type { ExpectedVersion } from '../machine/commands/version.js';
import type { CommandOptions } from '../task.types.js';
import { cut } from '../text.js';
import { invalidOption, readFields, readText } from './values.js';

export const COMMAND_FIELDS = ['by', 'reason'] as const;

export const MAX_BY_LENGTH = 200;
const MAX_REASON_LENGTH = 1000;

/** For a command that takes nothing else. */
export function readCommandOptions(options: unknown = {}): CommandOptions {
  return readAuthor(readFields("the command's options", options, COMMAND_FIELDS));
}

/** For a command that may name a run. */
export function readRunOptions(options: unknown = {}): { author: CommandOptions; runId?: string } {
  const fields = readFields("the command's options", options, ['runId', ...COMMAND_FIELDS]);
  const { runId } = fields;
  // An id that has gone missing must not turn the command on another run.
  if ('runId' in fields && typeof runId !== 'string') throw invalidOption('runId', runId, 'the id of a run');
  return { author: readAuthor(fields), runId: (runId as string | undefined)?.trim() };
}

/** For a command that also takes `ifVersion`. Only one that can make the task may expect that there is none. */
export function readVersionedOptions(
  options: unknown = {},
  canCreate = false,
): { author: CommandOptions; ifVersion: ExpectedVersion } {
  const fields = readFields("the command's options", options, ['ifVersion', ...COMMAND_FIELDS]);
  const author = readAuthor(fields);
  const { ifVersion } = fields;
  if (ifVersion === undefined || (ifVersion === null && canCreate)) return { author, ifVersion };
  if (typeof ifVersion === 'string' && ifVersion.trim()) return { author, ifVersion: ifVersion.trim() };
  const orNull = canCreate ? ', or null for a task that must not exist yet' : '';
  throw invalidOption('ifVersion', ifVersion, `the version that get() or list() gave${orNull}`);
}

export function readAuthor({ by, reason }: Partial<Record<keyof CommandOptions, unknown>>): CommandOptions {
  return { by: readNote('by', by, MAX_BY_LENGTH), reason: readNote('reason', reason, MAX_REASON_LENGTH) };
}

/** A user's id is often a number, and a form sends an empty field. */
function readNote(name: string, value: unknown, maxLength: number): string | undefined {
  if (value === undefined || value === null) return undefined;
  const text = readText(name, Number.isFinite(value) ? String(value as number) : value, maxLength);
  return cut(text.trim(), maxLength) || undefined;
}
