import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { withQuery } from '../api/client.js';
import type { Paged } from '../api/types.js';
import { useResource } from '../api/use-resource.js';
import { count, plural } from '../format.js';
import { route, setQuery } from '../state/route.js';
import { useStore } from '../state/store.js';
import { Loaded } from './layout.js';
import { type Column, Pager, Table } from './table.js';
import { useSettled } from './use-settled.js';

const PAGE_SIZE = 50;

interface PagedListProps<Row> {
  columns: readonly Column<Row>[];
  source: string;
  noun: string;
}

/** A list that the broker filters, sorts and pages, so that its length costs the browser nothing. */
export function PagedList<Row>({ source, noun, columns }: PagedListProps<Row>): VNode {
  const { query } = useStore(route);
  const filter = query.get('filter') ?? '';
  const regex = query.has('regex');
  const page = Number(query.get('page')) || 1;
  const order = { field: query.get('sort') ?? 'name', descending: query.has('descending') };
  const resource = useResource<Paged<Row>>(
    withQuery(source, {
      page,
      page_size: PAGE_SIZE,
      name: useFilterText(),
      use_regex: String(regex),
      sort: order.field,
      sort_reverse: String(order.descending),
    }),
  );
  const { data, error } = resource;

  // The list can shrink until the page in view is past its end.
  useEffect(() => {
    if (page !== 1 && (error?.status === 400 || data?.items.length === 0)) setQuery({ page: '' });
  }, [resource]);

  return (
    <section class="card">
      <header class="toolbar">
        <Filter label={`Filter ${noun}s`} />
        <label class="check">
          <input
            type="checkbox"
            checked={regex}
            onChange={() => setQuery({ regex: regex ? '' : '1', page: '' })}
          />
          Regular expression
        </label>
        <output class="muted">
          {data && filter && `${count(data.filtered_count)} of `}
          {data && plural(data.total_count, noun)}
        </output>
      </header>
      <Loaded resource={resource}>
        {({ items, filtered_count }) => (
          <>
            <Table
              columns={columns}
              rows={items}
              empty={filter ? `No ${noun} matches the filter.` : `There are no ${noun}s.`}
              order={order}
              onOrder={({ field, descending }) =>
                setQuery({ sort: field, descending: descending ? '1' : '', page: '' })
              }
            />
            <Pager
              page={page}
              size={PAGE_SIZE}
              total={filtered_count}
              onPage={(next) => setQuery({ page: String(next) })}
            />
          </>
        )}
      </Loaded>
    </section>
  );
}

/** The text of a `Filter`, once the operator has stopped typing. */
export function useFilterText(parameter = 'filter'): string {
  return useSettled(useStore(route).query.get(parameter) ?? '');
}

interface FilterProps {
  label: string;
  parameter?: string;
}

/** A search box, whose text is a parameter of the address. */
export function Filter({ label, parameter = 'filter' }: FilterProps): VNode {
  return (
    <input
      type="search"
      aria-label={label}
      aria-keyshortcuts="/"
      placeholder={label}
      spellcheck={false}
      value={useStore(route).query.get(parameter) ?? ''}
      onInput={(event) => setQuery({ [parameter]: event.currentTarget.value, page: '' })}
    />
  );
}
