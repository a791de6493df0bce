import type { VNode } from 'preact';
import type { BindingRow, Hop } from 'warrenmq';
import { path } from '../../api/client.js';
import { encodeJson } from '../../api/json.js';
import type { Paged } from '../../api/types.js';
import { useResource } from '../../api/use-resource.js';
import { count, plural } from '../../format.js';
import { ARGUMENTS, KEY, TO } from '../../parts/bindings.js';
import { Badge, ExchangeLink, exchangeTitle, State } from '../../parts/labels.js';
import { Problem } from '../../parts/layout.js';
import { type Column, ShortTable } from '../../parts/table.js';

const MAX_MISSES = 10;

const identify = (binding: BindingRow): unknown[] => [
  binding.destination_type,
  binding.destination,
  binding.routing_key,
  binding.arguments,
];
const idOf = (binding: BindingRow): string => encodeJson(identify(binding));

/** Some bindings that do not match, since the cause is often a typing error in one of them. */
function useMisses(vhost: string, { exchange, matched }: Hop): BindingRow[] {
  const first = path`exchanges/${vhost}/${exchange}/bindings/source?page=1&page_size=${String(MAX_MISSES)}`;
  const { data } = useResource<Paged<BindingRow>>(exchange === '' ? undefined : first, false);
  const hits = new Set(matched.map(idOf));
  return data?.items.filter((binding) => !hits.has(idOf(binding))) ?? [];
}

export function HopCard({ vhost, hop }: { vhost: string; hop: Hop }): VNode {
  const { exchange, matched, alternate } = hop;
  const misses = useMisses(vhost, hop);
  const result: Column<BindingRow> = {
    title: 'Result',
    cell: (binding) => <State of={misses.includes(binding) ? 'no match' : 'match'} />,
  };
  const empty =
    exchange === '' ? 'No queue is named as the routing key.' : 'Nothing is bound to it.';
  return (
    <section class="card hop" aria-label={`Exchange ${exchangeTitle(exchange)}`}>
      <header>
        <h2>
          {hop.from !== null && <span class="muted">{exchangeTitle(hop.from)} → </span>}
          <ExchangeLink vhost={vhost} name={exchange} /> <Badge>{hop.type}</Badge>
        </h2>
        <span class="muted">
          {count(matched.length)} of {plural(hop.bindings, 'binding')} matched
        </span>
      </header>
      <ShortTable
        columns={[result, KEY, ARGUMENTS, TO]}
        rows={[...matched, ...misses]}
        identify={identify}
        empty={empty}
      />
      {hop.error !== null && <Problem>The exchange refuses the message: {hop.error}</Problem>}
      {alternate !== null && (
        <p class="note">
          The message goes on to the alternate exchange{' '}
          <ExchangeLink vhost={vhost} name={alternate} />.
        </p>
      )}
      {hop.notes.map((note) => (
        <p key={note} class="note">
          {note}.
        </p>
      ))}
    </section>
  );
}
