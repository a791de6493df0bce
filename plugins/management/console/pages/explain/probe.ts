import { decodeJson, encodeJson } from '../../api/json.js';
import type { Fields } from '../../api/types.js';
import { href } from '../../state/route.js';

/** The message that is asked about. It lives in the address, so an answer can be sent to someone. */
export interface Probe {
  vhost: string;
  exchange: string;
  key: string;
  headers: Fields;
}

export function probeHref({ vhost, exchange, key, headers }: Probe): string {
  const query = new URLSearchParams({ vhost, exchange, key, headers: encodeJson(headers) });
  return `${href('explain')}?${query}`;
}

export function probeIn(query: URLSearchParams): Probe | undefined {
  const { vhost, exchange = '', key = '', headers = '{}' } = Object.fromEntries(query);
  try {
    return vhost ? { vhost, exchange, key, headers: Object(decodeJson(headers)) } : undefined;
  } catch {
    return undefined;
  }
}
