import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Fields } from '../../api/types.js';
import { bytes, moment, plural, valueText } from '../../format.js';
import { Dialog, Dismiss } from '../../parts/dialog.js';
import { Badge } from '../../parts/labels.js';
import { type Column, Table } from '../../parts/table.js';
import { MessageView } from './message.js';
import type { Browsed } from './types.js';

const PREVIEW = 160;

interface MessageTableProps {
  messages: readonly Browsed[];
  chosen: ReadonlySet<number>;
  onChoice: (ids: ReadonlySet<number>) => void;
  empty: string;
}

export function MessageTable({ messages, chosen, onChoice, empty }: MessageTableProps): VNode {
  const [opened, setOpened] = useState<Browsed>();

  function tick(label: string, ids: readonly number[]): VNode {
    const ticked = ids.every((id) => chosen.has(id));
    const toggled = ticked ? [...chosen].filter((id) => !ids.includes(id)) : [...chosen, ...ids];
    return (
      <input
        type="checkbox"
        aria-label={label}
        checked={ticked}
        onChange={() => onChoice(new Set(toggled))}
      />
    );
  }

  const columns: Column<Browsed>[] = [
    {
      title: 'Choice',
      kind: 'tick',
      heading: tick(
        'Choose this page',
        messages.map(({ id }) => id),
      ),
      cell: ({ id }) => tick('Choose', [id]),
    },
    { title: 'Routing key', cell: (message) => <code>{message.routing_key}</code> },
    {
      title: 'Message id',
      kind: 'name',
      cell: ({ properties }) => valueText(properties.message_id ?? ''),
    },
    { title: 'History', cell: (message) => <History of={message} /> },
    {
      title: 'Payload',
      kind: 'excerpt',
      cell: ({ payload }) => <code>{payload.slice(0, PREVIEW)}</code>,
    },
    { title: 'Size', kind: 'number', cell: (message) => bytes(message.payload_bytes) },
    {
      title: 'Actions',
      kind: 'buttons',
      cell: (message) => (
        <button type="button" aria-haspopup="dialog" onClick={() => setOpened(message)}>
          Open
        </button>
      ),
    },
  ];
  return (
    <>
      <Table columns={columns} rows={messages} identify={({ id }) => [id]} empty={empty} />
      {opened && (
        <Dialog title="Message" onClose={() => setOpened(undefined)}>
          <MessageView message={opened} />
          <Dismiss />
        </Dialog>
      )}
    </>
  );
}

function History({ of: { properties, deliveries, retry_at } }: { of: Browsed }): VNode {
  // A publisher can put anything into this header.
  const [death] = [Object(properties.headers)['x-death']].flat();
  const { reason, queue }: Fields = Object(death);
  return (
    <span class="badges">
      {typeof queue === 'string' && (
        <Badge tone="bad">{`${valueText(reason ?? 'died')} in ${queue}`}</Badge>
      )}
      {deliveries > 0 && <Badge tone="warn">delivered {plural(deliveries, 'time')}</Badge>}
      {retry_at && <Badge>retry at {moment(retry_at)}</Badge>}
    </span>
  );
}
