import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { describeRounding } from '../../words/rounding.js';
import { exactText, Field, Problem } from './form-dialog.js';

const MAX_INPUT_KIB = 64;

function refuseRounding(_name: string, value: unknown): unknown {
  const problem = describeRounding(value);
  if (problem) throw new RangeError(problem);
  return value;
}

function parseInput(text: string): { input?: unknown; problem?: string } {
  if (text.trim() === '') return {};
  try {
    const input: unknown = JSON.parse(text.trim(), refuseRounding);
    const kib = Math.ceil(new Blob([JSON.stringify(input)]).size / 1024);
    if (kib <= MAX_INPUT_KIB) return { input };
    return { problem: `The input has ${kib} KiB, and the limit is ${MAX_INPUT_KIB} KiB.` };
  } catch (error) {
    const hint =
      error instanceof SyntaxError
        ? 'This is not JSON, where names and text need straight double quotes. '
        : '';
    return { problem: hint + (error as Error).message };
  }
}

interface InputField {
  input?: unknown;
  isValid: boolean;
  field: VNode;
}

/** A run's or a stored task's input. Half-typed JSON is never valid, so its problem shows once the field is left. */
export function useInputField(initial = ''): InputField {
  const [text, setText] = useState(initial);
  const [isLeft, setLeft] = useState(true);
  const { input, problem } = parseInput(text);
  const shown = isLeft ? problem : undefined;
  const field = (
    <>
      <Field label="Input" note="Optional JSON, which the job reads as run.input">
        <textarea
          rows={5}
          placeholder='{ "customerId": 42 }'
          value={text}
          onInput={(event) => {
            setText(event.currentTarget.value);
            setLeft(false);
          }}
          onBlur={() => setLeft(true)}
          {...exactText(shown && 'input-problem')}
        />
      </Field>
      <Problem id="input-problem" message={shown} />
    </>
  );
  return { input, isValid: problem === undefined, field };
}
