import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { staleSince } from '../api/freshness.js';
import type { Fields } from '../api/types.js';
import { notify } from '../state/notice.js';
import { Store, useStore } from '../state/store.js';
import { closeDialog, Dialog } from './dialog.js';
import { readFields } from './field-editor.js';
import { inputAtFault } from './field-error.js';
import { Problem } from './layout.js';

/** What was filled in, by the names of the inputs. */
export interface Entries {
  text(name: string): string;
  flag(name: string): boolean;
  all(name: string): string[];
  fields(name: string): Fields;
  file(name: string): File;
}

function entriesOf(data: FormData): Entries {
  return {
    text: (name) => String(data.get(name) ?? ''),
    flag: (name) => data.has(name),
    all: (name) => data.getAll(name).map(String),
    fields: (name) => readFields(data, name),
    file: (name) => data.get(name) as File,
  };
}

interface AsTypedProps {
  children: (entries: Entries) => ComponentChildren;
}

/** A part of a form that is drawn again whenever something in the form is changed. */
export function AsTyped({ children }: AsTypedProps): VNode {
  const anchor = useRef<HTMLInputElement>(null);
  const [entries, setEntries] = useState<Entries>();
  useLayoutEffect(() => {
    const form = anchor.current!.form!;
    const update = (): void => setEntries(entriesOf(new FormData(form)));
    // A field editor keeps its rows in a hidden input, which changes without an event.
    const observer = new MutationObserver(update);
    for (const input of form.querySelectorAll('fieldset > [type=hidden]')) {
      observer.observe(input, { attributes: true });
    }
    form.addEventListener('input', update);
    update();
    return () => {
      observer.disconnect();
      form.removeEventListener('input', update);
    };
  }, []);
  return (
    <>
      <input type="hidden" ref={anchor} />
      {entries && children(entries)}
    </>
  );
}

interface FormProps {
  /** The label of the button that sends it. */
  submit: string;
  danger?: boolean;
  /** What it throws is shown in the form, which keeps what was typed. */
  onSubmit: (entries: Entries) => Promise<void>;
  onCancel?: () => void;
  children: ComponentChildren;
}

export function Form({ submit, danger, onSubmit, onCancel, children }: FormProps): VNode {
  const [problem, setProblem] = useState('');
  const [busy, setBusy] = useState(false);
  const stale = useStore(staleSince) !== undefined;
  const marked = useRef<HTMLElement | undefined>(undefined);

  function mark(input: HTMLElement | undefined): void {
    marked.current?.removeAttribute('aria-invalid');
    marked.current = input;
    input?.setAttribute('aria-invalid', 'true');
    input?.focus();
  }

  async function send(event: Event): Promise<void> {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setProblem('');
    mark(undefined);
    const form = event.currentTarget as HTMLFormElement;
    try {
      await onSubmit(entriesOf(new FormData(form)));
    } catch (error) {
      setProblem((error as Error).message);
      mark(inputAtFault(form, error as Error));
    }
    setBusy(false);
  }

  return (
    <form onSubmit={send}>
      {children}
      {problem && <Problem>{problem}</Problem>}
      {busy && stale && <Problem>The broker does not answer. It may still do this later.</Problem>}
      <footer class="actions">
        {onCancel && (
          <button type="button" onClick={onCancel}>
            Back
          </button>
        )}
        <button type="submit" class={danger ? 'primary danger' : 'primary'} aria-disabled={busy}>
          {submit}
        </button>
      </footer>
    </form>
  );
}

interface ActionProps {
  label: string;
  /** The heading of the dialog, and the label of its button. Both default to `label`. */
  title?: string;
  submit?: string;
  kind?: 'primary' | 'danger';
  /** Does the work, and may resolve with a sentence that says what was done. */
  run: (entries: Entries) => Promise<string | undefined>;
  onOpen?: () => void;
  children: ComponentChildren;
}

const actionDialog = new Store<VNode | undefined>(undefined);

/**
 * Shows the dialog of the page's open action. It is not drawn in the action's row: a row can leave
 * its list at any moment, and a dialog that vanished with it would look as if it had done its work.
 */
export function ActionDialog(): VNode {
  useLayoutEffect(() => () => actionDialog.set(undefined), []);
  return <>{useStore(actionDialog)}</>;
}

/** A button that opens a form, or a question, in a dialog. */
export function Action(props: ActionProps): VNode {
  const { label, title, submit, kind, run, onOpen, children } = props;
  const [open, setOpen] = useState(false);
  const id = useId();

  function show(): void {
    onOpen?.();
    setOpen(true);
  }

  const isShown = (): boolean => actionDialog.value?.key === id;

  // By the time that the broker answers, the operator may have closed this dialog and opened another.
  async function perform(entries: Entries): Promise<void> {
    const outcome = await run(entries).catch((error: Error) => {
      if (!isShown()) notify(`${label} has failed. ${error.message}`, 'bad');
      throw error;
    });
    if (isShown()) closeDialog();
    if (outcome) notify(outcome);
  }

  function hide(): void {
    setOpen(false);
    if (isShown()) actionDialog.set(undefined);
  }

  useLayoutEffect(() => {
    if (!open) return;
    actionDialog.set(
      <Dialog key={id} title={title ?? label} onClose={hide}>
        <Form
          submit={submit ?? label}
          danger={kind === 'danger'}
          onSubmit={perform}
          onCancel={closeDialog}
        >
          {children}
        </Form>
      </Dialog>,
    );
  });

  return (
    <button type="button" class={kind} aria-haspopup="dialog" onClick={show}>
      {label}
    </button>
  );
}
