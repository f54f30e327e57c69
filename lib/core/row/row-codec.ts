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

/** As `splitInputs` gives them, with nothing copied. */
export function inputsOf(state: TaskState): Inputs {
  const lines = new Set<unknown>();
  for (const place of WORK_INPUTS) place(state, (text) => (lines.add(text), text));
  return { input: state.stored?.input, workInputs: lines.size > 0 ? [...lines].join('\n') : undefined };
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

/** Applies `replace` to what stands at some path in `value`, and copies only what that changes. */
type Place = (value: unknown, replace: Replace) => unknown;

const here: Place = (value, replace) => replace(value);

// The state may be damaged, so these take nothing about its shape for granted.
function inField(name: string, inner: Place): Place {
  return (owner, replace) => {
    if (!isObject(owner) || owner[name] === undefined) return owner;
    const value = inner(owner[name], replace);
    if (value === owner[name]) return owner;
    // V8 is several times slower with a spread, since owners have many shapes.
    const copy = Object.assign({}, owner);
    copy[name] = value;
    return copy;
  };
}

function inEach(inner: Place): Place {
  return (list, replace) => (Array.isArray(list) ? list.map((each) => inner(each, replace)) : list);
}

const INPUT = inField('input', here);
const TASK_INPUT = inField('stored', INPUT);
/** A claim moves work to `holder`, which comes first. So the lines keep their order, and need not be written again. */
const WORK_INPUTS = [
  inField('holder', INPUT),
  inField('trigger', INPUT),
  inField('retries', inEach(INPUT)),
  inField('failedWork', inEach(INPUT)),
  inField('following', inField('due', inEach(inField('result', here)))),
];

function mapInputs(state: TaskState, ofTask: Replace, ofWork: Replace): TaskState {
  return WORK_INPUTS.reduce((result, place) => place(result, ofWork), TASK_INPUT(state, ofTask)) as TaskState;
}
