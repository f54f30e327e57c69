import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { TaskSummary } from '../../views/view.types.js';

export interface DialogProps {
  task: TaskSummary;
  /** With what to tell the operator. */
  onDone: (notice: string) => void;
  onClose: () => void;
}

interface Props extends DialogProps {
  title: string;
  verb: string;
  isDestructive?: boolean;
  /** Resolves to the notice. If it rejects, the dialog stays open with all that was typed. */
  submit: () => Promise<string>;
  /** Gets the last submission's error, to show beside the field. */
  children: (error: string | undefined) => ComponentChildren;
}

const ERROR_ID = 'form-error';

/** The browser's modal dialog traps the focus, closes on Escape and gives the focus back. */
export function FormDialog({
  task,
  title,
  verb,
  isDestructive,
  submit,
  children,
  onDone,
  onClose,
}: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [error, setError] = useState<string>();
  const [isBusy, setBusy] = useState(false);
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const send = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    try {
      const notice = await submit();
      dialog.current?.close();
      onDone(notice);
    } catch (failure) {
      setError((failure as Error).message);
      setBusy(false);
    }
  };
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" onClose={onClose}>
      <form noValidate onSubmit={(event) => void send(event)} onInput={() => setError(undefined)}>
        <header>
          <h2 id="dialog-title">{title}</h2>
          <div class="key muted">{task.key}</div>
        </header>
        {children(error)}
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
          <button type="submit" class={isDestructive ? 'danger' : 'primary'} aria-disabled={isBusy}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

export function FormError({ message }: { message?: string }): VNode | null {
  if (!message) return null;
  return (
    <p id={ERROR_ID} class="error" role="alert">
      {message}
    </p>
  );
}

/** Ties a field to the `FormError` below it. */
export function describedBy(error?: string): { 'aria-invalid'?: true; 'aria-describedby'?: string } {
  return error ? { 'aria-invalid': true, 'aria-describedby': ERROR_ID } : {};
}
