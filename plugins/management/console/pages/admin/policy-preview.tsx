import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { reread } from '../../api/client.js';
import { decodeJson, encodeJson } from '../../api/json.js';
import { usePolled } from '../../api/use-resource.js';
import { count, plural } from '../../format.js';
import type { Entries } from '../../parts/form.js';
import { Check } from '../../parts/inputs.js';
import { exchangeTitle } from '../../parts/labels.js';
import { type Column, ShortTable } from '../../parts/table.js';
import { useSettled } from '../../parts/use-settled.js';
import { type Effect, effectsOf, type Proposal } from './policy-effects.js';

function Outcome({ of }: { of: Effect }): VNode {
  const left = [of.policy, of.operator_policy].filter(Boolean).join(' and ') || 'no policy';
  return (
    <>
      {!of.takes_effect && <div>Falls to {left}.</div>}
      {of.losses.map((text) => (
        <div key={text} class="loss">
          {text}
        </div>
      ))}
      {of.risks.map((text) => (
        <div key={text}>{text}</div>
      ))}
      {of.losses.length + of.risks.length === 0 && <div class="muted">Drops nothing.</div>}
    </>
  );
}

const COLUMNS: Column<Effect>[] = [
  {
    title: 'Name',
    cell: ({ kind, name }) => (kind === 'queue' ? name : `exchange ${exchangeTitle(name)}`),
  },
  { title: 'Ready', kind: 'number', cell: ({ ready }) => count(ready) },
  { title: 'Effect', cell: (effect) => <Outcome of={effect} /> },
];

function resources(effects: readonly Effect[]): string {
  const queues = effects.filter(({ kind }) => kind === 'queue').length;
  const exchanges = effects.length - queues;
  return plural(queues, 'queue') + (exchanges > 0 ? ` and ${plural(exchanges, 'exchange')}` : '');
}

function summary(effects: readonly Effect[]): string {
  const reached = effects.filter((effect) => effect.takes_effect);
  const released = effects.filter((effect) => !effect.takes_effect);
  if (released.length === 0) return `It will reach ${resources(reached)}.`;
  if (reached.length === 0) return `It will stop applying to ${resources(released)}.`;
  return `It will reach ${resources(reached)}, and stop applying to ${resources(released)}.`;
}

/** What the operator agrees to: this proposal, with losses in these queues. '' if there are none. */
function consentTo(proposal: Proposal, effects: readonly Effect[]): string {
  const losing = effects.filter(({ losses }) => losses.length > 0).map(({ name }) => name);
  return losing.length > 0 ? encodeJson([proposal, losing.sort()]) : '';
}

/** Throws unless every queue that would now lose messages was shown, and the box was ticked. */
export async function assertConsent(proposal: Proposal, entries: Entries): Promise<void> {
  const needed = consentTo(proposal, await effectsOf(proposal));
  if (needed === '' || needed === entries.text('consent')) return;
  reread();
  throw new Error('This would remove messages. Check the list, and tick the box to go on.');
}

/** Shows, within a form, what a proposal would reach and drop. */
export function PolicyPreview({ proposal }: { proposal: Proposal }): VNode {
  const typed = encodeJson(proposal);
  const settled = useSettled(typed);
  const reader = useMemo(
    () => async (signal: AbortSignal) => ({
      typed: settled,
      effects: await effectsOf(decodeJson(settled), signal),
    }),
    [settled],
  );
  const { data, error } = usePolled(reader, false);
  if (error) return <p class="muted">{error.message}</p>;
  if (data?.typed !== typed) return <p class="muted">Finding what it will reach…</p>;
  const consent = consentTo(proposal, data.effects);
  return (
    <section class="preview" aria-label="Effects">
      <p aria-live="polite">{summary(data.effects)}</p>
      {data.effects.length > 0 && (
        <ShortTable
          columns={COLUMNS}
          rows={data.effects}
          identify={({ kind, name }) => [kind, name]}
          empty=""
        />
      )}
      {consent && (
        <Check key={consent} label="Remove these messages" name="consent" value={consent} />
      )}
    </section>
  );
}
