import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Fields } from '../api/types.js';
import { notify } from '../state/notice.js';
import { closeDialog, Dialog } from './dialog.js';
import { readFields } from './field-editor.js';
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

  async function send(event: Event): Promise<void> {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setProblem('');
    try {
      await onSubmit(entriesOf(new FormData(event.currentTarget as HTMLFormElement)));
    } catch (error) {
      setProblem((error as Error).message);
    }
    setBusy(false);
  }

  return (
    <form onSubmit={send}>
      {children}
      {problem && <Problem>{problem}</Problem>}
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

/** A button that opens a form, or a question, in a dialog. */
export function Action(props: ActionProps): VNode {
  const { label, title, submit, kind, run, onOpen, children } = props;
  const [open, setOpen] = useState(false);

  function show(): void {
    onOpen?.();
    setOpen(true);
  }

  async function perform(entries: Entries): Promise<void> {
    const outcome = await run(entries);
    closeDialog();
    if (outcome) notify(outcome);
  }

  return (
    <>
      <button type="button" class={kind} aria-haspopup="dialog" onClick={show}>
        {label}
      </button>
      {open && (
        <Dialog title={title ?? label} onClose={() => setOpen(false)}>
          <Form
            submit={submit ?? label}
            danger={kind === 'danger'}
            onSubmit={perform}
            onCancel={closeDialog}
          >
            {children}
          </Form>
        </Dialog>
      )}
    </>
  );
}
