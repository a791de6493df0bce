import type { VNode } from 'preact';
import type { ConsumerRow } from 'warrenmq';
import { Badge, FieldList, Link, QueueLink } from './labels.js';
import { Card } from './layout.js';
import { type Column, ShortTable } from './table.js';

const COLUMNS: Column<ConsumerRow>[] = [
  { title: 'Tag', kind: 'name', cell: (consumer) => consumer.consumer_tag },
  { title: 'Queue', cell: ({ queue }) => <QueueLink {...queue} /> },
  {
    title: 'Channel',
    cell: ({ channel_details: { name } }) => <Link to="channels" name={name} />,
  },
  {
    title: 'Mode',
    cell: (consumer) => (
      <span class="badges">
        <Badge>{consumer.ack_required ? 'manual ack' : 'auto ack'}</Badge>
        {consumer.exclusive && <Badge>exclusive</Badge>}
        {!consumer.active && <Badge tone="warn">waiting</Badge>}
      </span>
    ),
  },
  { title: 'Arguments', cell: (consumer) => <FieldList of={consumer.arguments} /> },
  { title: 'Prefetch', kind: 'number', cell: (consumer) => consumer.prefetch_count || 'no limit' },
];

export function Consumers({ of = [] }: { of?: ConsumerRow[] }): VNode {
  return (
    <Card title="Consumers">
      <ShortTable
        columns={COLUMNS}
        rows={of}
        identify={(consumer) => [consumer.channel_details.name, consumer.consumer_tag]}
        empty="There are no consumers."
      />
    </Card>
  );
}
