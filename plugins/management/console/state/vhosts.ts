import { path } from '../api/client.js';
import { chosenVhost } from './session.js';
import { Store, useStore } from './store.js';

/** The vhosts that the user sees. The top bar keeps them up to date. */
export const vhostNames = new Store<readonly string[]>([]);

/** Whether they are on more than one node. */
export const clustered = new Store(false);

/** The path of a list of the API, narrowed to the chosen vhost if there is one. */
export function useListPath(list: string): string {
  const vhost = useStore(chosenVhost);
  if (!vhost) return list;
  const belowVhost = list === 'connections' || list === 'channels';
  return belowVhost ? path`vhosts/${vhost}/${list}` : path`${list}/${vhost}`;
}

/** For a page that can show only one vhost: the chosen one, or else the first. */
export function useOneVhost(): string | undefined {
  const names = useStore(vhostNames);
  return useStore(chosenVhost) || names[0];
}
