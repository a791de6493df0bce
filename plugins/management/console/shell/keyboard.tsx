import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Dialog, Dismiss } from '../parts/dialog.js';
import { Facts } from '../parts/layout.js';
import { go } from '../state/route.js';
import { Store, useStore } from '../state/store.js';
import { Palette } from './palette.js';
import type { Section } from './sections.js';

export const overlay = new Store<'palette' | 'keys' | undefined>(undefined);

function focusFilter(): void {
  const filter = document.querySelector<HTMLElement>('main input[type=search]');
  if (filter) filter.focus();
  else overlay.set('palette');
}

function moveThroughRows(step: number): void {
  const rows = [...document.querySelectorAll('main tbody tr:has(a, button, input)')];
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  rows[current + step]?.querySelector<HTMLElement>('a, button, input')?.focus();
}

const KEYS = new Map([
  ['/', focusFilter],
  ['?', () => overlay.set('keys')],
  ['j', () => moveThroughRows(1)],
  ['k', () => moveThroughRows(-1)],
]);

/** Listens for the shortcuts, and shows the dialogs that they open. */
export function Keyboard({ sections }: { sections: Section[] }): VNode | null {
  const previousKey = useRef('');

  function meaning(event: KeyboardEvent): (() => void) | undefined {
    const { key, ctrlKey, metaKey, altKey } = event;
    const target = event.target as HTMLElement;
    const afterG = previousKey.current === 'g';
    previousKey.current = '';
    if (document.querySelector('dialog[open]') || altKey) return undefined;
    if (ctrlKey || metaKey) return key === 'k' ? () => overlay.set('palette') : undefined;
    if (key === 'ArrowDown' && target.matches('[type=search]')) return KEYS.get('j');
    if (target.matches('input:not([type=checkbox]), select, textarea')) return undefined;
    previousKey.current = key;
    const section = afterG && sections.find((candidate) => candidate.key === key);
    return section ? () => go(section.id) : KEYS.get(key);
  }

  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent): void => {
      const act = meaning(event);
      if (!act) return;
      event.preventDefault();
      act();
    };
    addEventListener('keydown', listener);
    return () => removeEventListener('keydown', listener);
  });

  const shown = useStore(overlay);
  if (!shown) return null;
  const title = shown === 'palette' ? 'Jump to' : 'Keyboard shortcuts';
  return (
    <Dialog title={title} onClose={() => overlay.set(undefined)}>
      {shown === 'palette' ? <Palette sections={sections} /> : <Shortcuts sections={sections} />}
    </Dialog>
  );
}

function Shortcuts({ sections }: { sections: Section[] }): VNode {
  const jumps = sections
    .filter(({ key }) => key)
    .map(({ key, title }) => [`g, then ${key}`, title]);
  return (
    <>
      <Facts
        of={{
          'Ctrl K': 'Jump to anything by its name',
          '/': 'Filter the list, and ↓ to enter it',
          'j and k': 'The next and the previous row',
          ...Object.fromEntries(jumps),
          Esc: 'Close a dialog',
        }}
      />
      <Dismiss />
    </>
  );
}
