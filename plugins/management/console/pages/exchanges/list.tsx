import type { VNode } from 'preact';
import { change, path } from '../../api/client.js';
import type { Exchange, Overview } from '../../api/types.js';
import { useResource } from '../../api/use-resource.js';
import { rateColumn, UNROUTABLE, VHOST } from '../../parts/columns.js';
import { FieldEditor, type Suggestions } from '../../parts/field-editor.js';
import { Action, type Entries } from '../../parts/form.js';
import { Check, Select, Text, VhostSelect } from '../../parts/inputs.js';
import { ExchangeLink, Features } from '../../parts/labels.js';
import { Page } from '../../parts/layout.js';
import { PagedList } from '../../parts/paged-list.js';
import type { Column } from '../../parts/table.js';
import { go } from '../../state/route.js';
import { useListPath } from '../../state/vhosts.js';

const COLUMNS: Column<Exchange>[] = [
  { title: 'Name', sort: 'name', kind: 'name', cell: (row) => <ExchangeLink {...row} /> },
  VHOST,
  { title: 'Type', sort: 'type', cell: (exchange) => exchange.type },
  { title: 'Features', cell: (exchange) => <Features of={exchange} /> },
  rateColumn('In', 'publish_in'),
  rateColumn('Out', 'publish_out'),
  UNROUTABLE,
];

async function declare(entries: Entries): Promise<string> {
  const vhost = entries.text('vhost');
  const name = entries.text('name');
  await change('PUT', path`exchanges/${vhost}/${name}`, {
    type: entries.text('type'),
    durable: entries.flag('durable'),
    auto_delete: entries.flag('autoDelete'),
    internal: entries.flag('internal'),
    arguments: entries.fields('arguments'),
  });
  go('exchanges', vhost, name);
  return `Exchange ${name} declared.`;
}

function Declare(): VNode {
  const types =
    useResource<Overview>('overview', false).data?.exchange_types.map(({ name }) => name) ?? [];
  const suggestions: Suggestions = {
    'alternate-exchange': 'text',
    ...(types.includes('x-delayed-message') && { 'x-delayed-type': 'text' }),
  };
  return (
    <Action label="New exchange" submit="Declare" kind="primary" run={declare}>
      <Text label="Name" name="name" required />
      <div class="row">
        <VhostSelect />
        <Select label="Type" name="type" options={types.sort()} />
      </div>
      <div class="row">
        <Check label="Durable" name="durable" initial />
        <Check label="Auto-delete" name="autoDelete" />
        <Check label="Internal" name="internal" />
      </div>
      <FieldEditor label="Arguments" name="arguments" suggestions={suggestions} />
    </Action>
  );
}

export function ExchangeList(): VNode {
  return (
    <Page title="Exchanges" actions={<Declare />}>
      <PagedList source={useListPath('exchanges')} noun="exchange" columns={COLUMNS} />
    </Page>
  );
}
