import { Store } from './store.js';

/** Where the console is. All of it is in the address, so any view can be bookmarked or shared. */
export interface Route {
  readonly segments: readonly string[];
  readonly query: URLSearchParams;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function read(): Route {
  const [path = '', query] = location.hash.slice(2).split('?');
  return { segments: path.split('/').map(decode), query: new URLSearchParams(query) };
}

export const route = new Store(read());

addEventListener('hashchange', () => route.set(read()));

export function href(...segments: string[]): string {
  return `#/${segments.map(encodeURIComponent).join('/')}`;
}

export function go(...segments: string[]): void {
  location.hash = href(...segments);
}

/** Changes the query without adding to the history. An empty value removes its key. */
export function setQuery(changes: Record<string, string>): void {
  const query = new URLSearchParams(route.value.query);
  for (const [key, value] of Object.entries(changes)) {
    if (value) query.set(key, value);
    else query.delete(key);
  }
  history.replaceState(null, '', href(...route.value.segments) + (query.size ? `?${query}` : ''));
  route.set(read());
}
