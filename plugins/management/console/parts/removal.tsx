import type { ComponentChildren, VNode } from 'preact';
import { change } from '../api/client.js';
import { go } from '../state/route.js';
import { Action, type Entries } from './form.js';

interface RemovalProps {
  /** The verb on the button. */
  label?: string;
  /** What is removed, as in `queue “jobs”`. */
  what: string;
  /** The path to send DELETE to. */
  target: string | ((entries: Entries) => string);
  /** Throws if it must not be removed after all. */
  check?: (entries: Entries) => Promise<void>;
  done: string;
  /** The list to go to, when the page in view is that of the thing removed. */
  leaveTo?: string;
  /** What will follow from it. */
  children: ComponentChildren;
}

/** A button that asks before it removes something. */
export function Removal(props: RemovalProps): VNode {
  const { label = 'Delete', what, target, check, done, leaveTo, children } = props;

  async function remove(entries: Entries): Promise<string> {
    await check?.(entries);
    await change('DELETE', typeof target === 'string' ? target : target(entries));
    if (leaveTo) go(leaveTo);
    return done;
  }

  return (
    <Action label={label} title={`${label} ${what}?`} kind="danger" run={remove}>
      {children}
    </Action>
  );
}
