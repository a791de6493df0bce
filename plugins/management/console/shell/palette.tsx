import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { withQuery } from '../api/client.js';
import type { Paged } from '../api/types.js';
import { useResource } from '../api/use-resource.js';
import { closeDialog } from '../parts/dialog.js';
import { useSettled } from '../parts/use-settled.js';
import { href } from '../state/route.js';
import type { Section } from './sections.js';

interface Hit {
  readonly name: string;
  readonly kind: string;
  readonly address: string;
}

interface Named {
  readonly name: string;
  readonly vhost: string;
  readonly user_provided_name?: string | null;
}

const STEPS = new Map([
  ['ArrowDown', 1],
  ['ArrowUp', -1],
]);

function useHits(kind: 'queue' | 'exchange' | 'connection', text: string): Hit[] {
  const list = `${kind}s`;
  const query = { page: 1, page_size: 6, name: text, columns: 'name,vhost,user_provided_name' };
  const target = text ? withQuery(list, query) : undefined;
  const { data } = useResource<Paged<Named>>(target, false);
  return (data?.items ?? []).map(({ name, vhost, user_provided_name: alias }) => ({
    name: alias ? `${alias} (${name})` : name,
    kind: `${kind} in ${vhost}`,
    address: kind === 'connection' ? href(list, name) : href(list, vhost, name),
  }));
}

/** One search box for the pages, queues, exchanges and connections. */
export function Palette({ sections }: { sections: Section[] }): VNode {
  const [text, setText] = useState('');
  const [place, setPlace] = useState(0);
  const settled = useSettled(text);
  // Answers to earlier keystrokes may still be here, and Enter must not lead to one of them.
  const hits = [
    ...sections.map(({ id, title }) => ({ name: title, kind: 'page', address: href(id) })),
    ...useHits('queue', settled),
    ...useHits('exchange', settled),
    ...useHits('connection', settled),
  ].filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
  hits.sort((a, b) => Number(b.name === text) - Number(a.name === text));

  useEffect(() => {
    document.getElementById(`hit-${place}`)?.scrollIntoView({ block: 'nearest' });
  }, [place]);

  function onKeyDown(event: KeyboardEvent): void {
    const step = STEPS.get(event.key);
    if (!step && event.key !== 'Enter') return;
    event.preventDefault();
    if (step) setPlace(Math.max(0, Math.min(place + step, hits.length - 1)));
    else document.getElementById(`hit-${place}`)?.click();
  }

  return (
    <div class="palette">
      <input
        role="combobox"
        aria-label="Name"
        aria-expanded
        aria-controls="hits"
        aria-activedescendant={`hit-${place}`}
        placeholder="Part of a name"
        spellcheck={false}
        onKeyDown={onKeyDown}
        onInput={(event) => {
          setText(event.currentTarget.value);
          setPlace(0);
        }}
      />
      <div id="hits" role="listbox" aria-label="Matches">
        {hits.map(({ name, kind, address }, index) => (
          <a
            key={address}
            id={`hit-${index}`}
            role="option"
            aria-selected={index === place}
            tabIndex={-1}
            href={address}
            onClick={closeDialog}
          >
            {name} <span class="muted">{kind}</span>
          </a>
        ))}
      </div>
    </div>
  );
}
