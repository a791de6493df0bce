import type { VNode } from 'preact';
import { keptStore, useStore } from '../../state/store.js';

const SPANS = { '1 min': 60, '10 min': 600, '1 h': 3600 };

/** How far back the charts go, in seconds. */
export const chartSpan = keptStore(localStorage, 'span', 600);

export function Span(): VNode {
  const chosen = useStore(chartSpan);
  return (
    <fieldset class="segments" aria-label="Time span of the charts">
      {Object.entries(SPANS).map(([label, seconds]) => (
        <button
          key={label}
          type="button"
          aria-pressed={seconds === chosen}
          onClick={() => chartSpan.set(seconds)}
        >
          {label}
        </button>
      ))}
    </fieldset>
  );
}
