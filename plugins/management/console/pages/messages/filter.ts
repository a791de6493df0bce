import { useFilterText } from '../../parts/paged-list.js';

/** Which messages are meant, in the form that the API takes. */
export interface MessageFilter {
  routing_key?: string;
  headers?: Record<string, string>;
}

export function useFilter(): MessageFilter {
  const key = useFilterText('key');
  const header = useFilterText('header');
  const [name = '', ...value] = header.split('=');
  return {
    ...(key && { routing_key: key }),
    ...(header && { headers: { [name.trim()]: value.join('=').trim() } }),
  };
}

/** As in `the routing key “eu.paid” and the header tenant=acme`, or '' for no filter. */
export function filterText({ routing_key, headers = {} }: MessageFilter): string {
  return [
    ...(routing_key ? [`the routing key “${routing_key}”`] : []),
    ...Object.entries(headers).map(([name, value]) => `the header ${name}=${value}`),
  ].join(' and ');
}
