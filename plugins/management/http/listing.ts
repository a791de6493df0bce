import { compilePattern, forEachPaced, type JsonObject, mapPaced, type Pattern } from 'warrenmq';
import type { Query } from './call.js';
import { valueAt } from './columns.js';
import { HttpError } from './errors.js';
import { compare, sortPaced } from './sorting.js';

const DEFAULT_PAGE_SIZE = 100;
const LARGEST_PAGE_SIZE = 500;

/** One page of a listing. */
export class Paged {
  constructor(
    readonly items: readonly JsonObject[],
    readonly counts: Readonly<Record<string, number>>,
  ) {}
}

/** A whole listing, whose rows are made as they are sent. */
export class Listed {
  constructor(readonly entries: readonly Entry[]) {}
}

/** A row that is only made if it is sent, or the order depends on it. */
export interface Entry {
  readonly vhost?: unknown;
  readonly name?: unknown;
  /** A second name that the filter looks at. */
  readonly alias?: unknown;
  row(): JsonObject | Promise<JsonObject>;
}

export function listRows(query: Query, rows: Iterable<JsonObject>): Promise<unknown> {
  return list(query, rows, (row) => ({ vhost: row.vhost, name: row.name, row: () => row }));
}

/** Sorts, filters and paginates as the query asks. */
export async function list<Subject>(
  query: Query,
  subjects: Iterable<Subject>,
  entryOf: (subject: Subject) => Entry,
): Promise<Listed | Paged> {
  const entries = await mapPaced(subjects, entryOf);
  if (query.page === undefined) return new Listed(await sorted(query, entries));

  const { page, size } = pagination(query);
  const matching = await filtered(query, entries);
  const pages = Math.ceil(matching.length / size);
  if (page > Math.max(1, pages)) {
    const reason = `Page out of range, page: ${page} page size: ${size}, len: ${matching.length}`;
    throw new HttpError(400, 'page_out_of_range', reason);
  }
  const upToPage = await sorted(query, matching, page * size);
  const items = await mapPaced(upToPage.slice((page - 1) * size), (entry) => entry.row());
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
  const kept: Entry[] = [];
  const fits = (text: unknown): boolean => typeof text === 'string' && matches(text);
  await forEachPaced(all, (entry) => (fits(entry.name) || fits(entry.alias)) && kept.push(entry));
  return kept;
}

type Keyed = Entry & { readonly key?: unknown };

async function sorted(query: Query, entries: readonly Entry[], count?: number): Promise<Entry[]> {
  const direction = query.sort_reverse === 'true' ? -1 : 1;
  const order = (a: Keyed, b: Keyed): number =>
    direction * (compare(a.key, b.key) || compare(a.vhost, b.vhost) || compare(a.name, b.name));
  return sortPaced(await keyed(entries, query.sort), order, count);
}

/** A row is dropped once it has given its key: holding all would cost more than making it again. */
async function keyed(entries: readonly Entry[], field?: string): Promise<readonly Keyed[]> {
  if (!field || field === 'vhost') return entries;
  const path = field.split('.');
  return mapPaced(entries, async ({ vhost, name, row }) => {
    const key = field === 'name' ? name : valueAt(await row(), path);
    return { vhost, name, row, key };
  });
}
