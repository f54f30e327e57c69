// A row's state as text. Inputs and results can be large, and the state is written at every claim and renewal. So they
// are kept apart from it, and written only when they change.
import { isObject, parseObject } from './damage.js';
import type { TaskState } from './task-row.js';

/** Each is JSON text. The state refers to them by `true` and by a line's number. */
export interface Inputs {
  /** That of a stored task. */
  input?: string;
  /** Those of the attempts that run or wait, one on each line. */
  workInputs?: string;
}

export interface EncodedState extends Inputs {
  data: string;
}

/** For a row that was read without its inputs. Each of them then reads as `null`. */
export const INPUTS_NOT_READ: unique symbol = Symbol('inputs not read');

export function encodeState(state: TaskState): EncodedState {
  const { rest, input, workInputs } = splitInputs(state);
  return { data: JSON.stringify(rest), input, workInputs };
}

/** `rest` is the state with references in place of its inputs. It is good only for storing. */
export function splitInputs(state: TaskState): Inputs & { rest: TaskState } {
  const lines: unknown[] = [];
  const rest = mapInputs(
    state,
    () => true,
    (text) => (lines.includes(text) ? lines.indexOf(text) : lines.push(text) - 1),
  );
  return { rest, input: state.stored?.input, workInputs: lines.length > 0 ? lines.join('\n') : undefined };
}

/** `undefined` unless `data` is a JSON object. A reference that leads nowhere stays, and `damageOf` finds it. */
export function decodeState(data: string, inputs: Inputs | typeof INPUTS_NOT_READ): TaskState | undefined {
  const state = parseObject<TaskState>(data);
  if (!state) return undefined;
  if (inputs === INPUTS_NOT_READ)
    return mapInputs(
      state,
      () => 'null',
      () => 'null',
    );
  const lines = inputs.workInputs?.split('\n') ?? [];
  return mapInputs(
    state,
    (reference) => (reference === true ? (inputs.input ?? reference) : reference),
    (reference) => lines[reference as number] ?? reference,
  );
}

type Replace = (value: unknown) => unknown;

/** Copies only what has an input. The state may be damaged, so nothing about its shape is taken for granted. */
function mapInputs(state: TaskState, ofTask: Replace, ofWork: Replace): TaskState {
  const inField =
    (name: string, replace: Replace): Replace =>
    (owner) => {
      if (!isObject(owner) || owner[name] === undefined) return owner;
      const value = replace(owner[name]);
      return value === owner[name] ? owner : { ...owner, [name]: value };
    };
  const inEach =
    (replace: Replace): Replace =>
    (list) =>
      Array.isArray(list) ? list.map(replace) : list;
  const inWork = inField('input', ofWork);
  // A claim moves work to `holder`, which comes first. So the lines keep their order, and need not be written again.
  const places = [
    inField('stored', inField('input', ofTask)),
    inField('holder', inWork),
    inField('trigger', inWork),
    inField('retries', inEach(inWork)),
    inField('failedWork', inEach(inWork)),
    inField('following', inField('due', inEach(inField('result', ofWork)))),
  ];
  return places.reduce<unknown>((result, replace) => replace(result), state) as TaskState;
}
