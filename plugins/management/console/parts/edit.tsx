import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { reread } from '../api/client.js';
import { Action, type Entries } from './form.js';

interface EditProps<Subject> {
  label?: string;
  title?: string;
  subject: Subject;
  /** `shown` is the subject as it was when the dialog opened. */
  save: (entries: Entries, shown: Subject) => Promise<string>;
  children: (shown: Subject) => ComponentChildren;
}

/** A dialog that edits something. It does not change while the page behind it is refreshed. */
export function Edit<Subject>(props: EditProps<Subject>): VNode {
  const { label = 'Edit', title, subject, save, children } = props;
  const [shown, setShown] = useState(subject);
  return (
    <Action
      label={label}
      title={title}
      submit="Save"
      onOpen={() => setShown(subject)}
      run={(entries) => save(entries, shown)}
    >
      {children(shown)}
      <RereadOnClose />
    </Action>
  );
}

/** After a save that was refused as out of date, the page shows what is true now. */
function RereadOnClose(): null {
  useEffect(() => reread, []);
  return null;
}
