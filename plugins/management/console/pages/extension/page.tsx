import type { VNode } from 'preact';
import type { Page as PluginPage } from 'warrenmq';
import { change } from '../../api/client.js';
import type { Fields } from '../../api/types.js';
import { useResource } from '../../api/use-resource.js';
import { moment, plural, valueText } from '../../format.js';
import { Action } from '../../parts/form.js';
import { Badge, FieldList } from '../../parts/labels.js';
import { Loaded, Page } from '../../parts/layout.js';
import { Filter, useFilterText } from '../../parts/paged-list.js';
import { type Column, ShortTable } from '../../parts/table.js';
import { notifyFailure } from '../../state/notice.js';
import { useOneVhost } from '../../state/vhosts.js';
import { useRows } from './use-rows.js';

/** A page that a plugin adds, as `GET /api/pages` gives it. It is data, and brings no code. */
export type PageDescription = PluginPage & { name: string };
type Toggle = NonNullable<PluginPage['toggle']>;
type RowAction = NonNullable<PluginPage['rowActions']>[number];

const ISO_TIME = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

export function ExtensionPage({ description }: { description: PageDescription }): VNode {
  const { title, toggle } = description;
  const vhost = useOneVhost();
  return (
    <Page
      title={title}
      badges={vhost && <Badge>vhost {vhost}</Badge>}
      actions={vhost && toggle && <Switch key={vhost} toggle={toggle} vhost={vhost} />}
    >
      {vhost && <Rows key={vhost} description={description} vhost={vhost} />}
    </Page>
  );
}

/** Puts a value in place of each `:name` of a path. */
function fill(template: string, values: Fields): string {
  return template.slice(1).replace(/:(\w+)/g, (_, name) => encodeURIComponent(`${values[name]}`));
}

function cellText(value: unknown): string {
  if (Array.isArray(value)) return value.map(valueText).join(', ');
  if (typeof value === 'string' && ISO_TIME.test(value)) return moment(value);
  return valueText(value ?? '');
}

function columnOf(field: string): Column<Fields> {
  const title = field.charAt(0).toUpperCase() + field.slice(1).replaceAll('_', ' ');
  return { title, cell: (row) => cellText(row[field]) };
}

function Rows({ description, vhost }: { description: PageDescription; vhost: string }): VNode {
  const { source, search, follow, rowActions = [] } = description;
  const filter = useFilterText();
  const query = search ? { [search.parameter]: filter } : {};
  const resource = useRows(fill(source, { vhost }), query, follow);

  const columns = description.columns.map(columnOf);
  const pathsOf = (row: Fields): string[] => rowActions.map(({ path }) => fill(path, row));
  const buttons = (row: Fields): VNode[] =>
    rowActions.map((action) => (
      <RowButton key={action.label} action={action} row={row} vhost={vhost} />
    ));
  if (rowActions.length > 0) columns.push({ title: 'Actions', kind: 'buttons', cell: buttons });

  return (
    <section class="card">
      <header class="toolbar">
        {search && <Filter label={search.label} />}
        <span class="muted">{description.description}</span>
        <output class="muted">{resource.data && plural(resource.data.length, 'row')}</output>
      </header>
      <Loaded resource={resource}>
        {(rows) => (
          <ShortTable
            columns={columns}
            rows={rows}
            identify={(row) => (rowActions.length > 0 ? pathsOf(row) : [row])}
            empty="There is nothing to show."
          />
        )}
      </Loaded>
    </section>
  );
}

interface RowButtonProps {
  action: RowAction;
  row: Fields;
  vhost: string;
}

function RowButton({ action, row, vhost }: RowButtonProps): VNode {
  async function run(): Promise<undefined> {
    await change(action.method, fill(action.path, { ...row, vhost }));
  }

  if (!action.confirm) {
    return (
      <button type="button" onClick={() => run().catch(notifyFailure)}>
        {action.label}
      </button>
    );
  }
  return (
    <Action
      label={action.label}
      title={`${action.label} this?`}
      submit="Confirm"
      kind="danger"
      run={run}
    >
      <FieldList of={row} />
    </Action>
  );
}

function Switch({ toggle, vhost }: { toggle: Toggle; vhost: string }): VNode {
  const target = fill(toggle.path, { vhost });
  const on = Boolean(useResource<Fields>(target).data?.[toggle.field]);
  return (
    <button
      type="button"
      role="switch"
      aria-checked={on}
      onClick={() => change(on ? 'DELETE' : 'PUT', target).catch(notifyFailure)}
    >
      <span class={on ? 'state good' : 'state'}>
        {toggle.label} is {on ? 'on' : 'off'}
      </span>
    </button>
  );
}
