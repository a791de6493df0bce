import { compilePattern, type JsonObject, mapPaced, type Pattern } from 'warrenmq';
import type { Query } from './call.js';
import { valueAt } from './columns.js';
import { HttpError } from './errors.js';

const DEFAULT_PAGE_SIZE = 100;
const LARGEST_PAGE_SIZE = 500;

/** One page of a listing. */
export class Paged {
  constructor(
    readonly items: readonly JsonObject[],
    readonly counts: Readonly<Record<string, number>>,
  ) {}
}

/** A row that is only made if it is on the page, or the order depends on it. */
export interface Entry {
  readonly vhost?: unknown;
  readonly name?: unknown;
  row(): JsonObject | Promise<JsonObject>;
}

/** Sorts, filters and paginates rows as the query asks. */
export function listRows(query: Query, rows: readonly JsonObject[]): Promise<unknown> {
  return list(
    query,
    rows.map((row) => ({ vhost: row.vhost, name: row.name, row: () => row })),
  );
}

export async function list(query: Query, entries: readonly Entry[]): Promise<unknown> {
  const rowsOf = (chosen: Entry[]): Promise<JsonObject[]> => mapPaced(chosen, (one) => one.row());
  if (query.page === undefined) return rowsOf(await sorted(query, entries));

  const { page, size } = pagination(query);
  const matching = await sorted(query, await filtered(query, entries));
  const pages = Math.ceil(matching.length / size);
  if (page > Math.max(1, pages)) {
    const reason = `Page out of range, page: ${page} page size: ${size}, len: ${matching.length}`;
    throw new HttpError(400, 'page_out_of_range', reason);
  }
  const items = await rowsOf(matching.slice((page - 1) * size, page * size));
  return new Paged(items, {
    total_count: entries.length,
    filtered_count: matching.length,
    item_count: items.length,
    page,
    page_size: size,
    page_count: pages,
  });
}

function pagination(query: Query): { page: number; size: number } {
  const page = Number(query.page);
  const size = Number(query.page_size ?? DEFAULT_PAGE_SIZE);
  const valid = [page, size].every((number) => Number.isInteger(number) && number > 0);
  if (valid && size <= LARGEST_PAGE_SIZE) return { page, size };
  const given = `page number ${query.page}, page size ${query.page_size}`;
  const reason = `Invalid pagination parameters: ${given}; a page has 1 to ${LARGEST_PAGE_SIZE} items`;
  throw new HttpError(400, 'invalid_pagination_parameters', reason);
}

async function filtered(
  { name, use_regex }: Query,
  all: readonly Entry[],
): Promise<readonly Entry[]> {
  if (!name) return all;
  const part = name.toLowerCase();
  const matches: Pattern =
    use_regex === 'true'
      ? await compilePattern(`(?i)${name}`)
      : (text) => text.toLowerCase().includes(part);
  const verdicts = await mapPaced(all, (entry) => matches(String(entry.name ?? '')));
  return all.filter((_, index) => verdicts[index]);
}

async function sorted({ sort, sort_reverse }: Query, entries: readonly Entry[]): Promise<Entry[]> {
  const keyed = await mapPaced(entries, keyer(sort));
  keyed.sort(
    (a, b) =>
      compare(a.key, b.key) ||
      compare(a.entry.vhost, b.entry.vhost) ||
      compare(a.entry.name, b.entry.name),
  );
  if (sort_reverse === 'true') keyed.reverse();
  return keyed.map(({ entry }) => entry);
}

type Keyed = { readonly key: unknown; readonly entry: Entry };

function keyer(field: string | undefined): (entry: Entry) => Keyed | Promise<Keyed> {
  if (!field || field === 'vhost') return (entry) => ({ key: undefined, entry });
  if (field === 'name') return (entry) => ({ key: entry.name, entry });
  const path = field.split('.');
  return async (entry) => {
    const row = await entry.row();
    return { key: valueAt(row, path), entry: { ...entry, row: () => row } };
  };
}

/** What is missing, or has no order, comes first. */
function compare(a: unknown, b: unknown): number {
  const rank = (value: unknown): number => ['boolean', 'number', 'string'].indexOf(typeof value);
  if (a === b) return 0;
  if (rank(a) !== rank(b) || rank(a) < 0) return rank(a) - rank(b);
  return (a as string) < (b as string) ? -1 : 1;
}
