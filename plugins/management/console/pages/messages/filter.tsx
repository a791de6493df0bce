import type { VNode } from 'preact';
import { Filter } from '../../parts/paged-list.js';
import { useSettled } from '../../parts/use-settled.js';
import { route } from '../../state/route.js';
import { useStore } from '../../state/store.js';

/** Which messages are meant, in the form that the API takes. */
export interface MessageFilter {
  routing_key?: string;
  headers?: Record<string, string>;
}

export function FilterInputs(): VNode {
  return (
    <>
      <Filter label="Routing key" parameter="key" />
      <Filter label="Header, as name=value" parameter="header" />
    </>
  );
}

export function useFilter(): MessageFilter {
  const { query } = useStore(route);
  const key = useSettled(query.get('key') ?? '');
  const header = useSettled(query.get('header') ?? '');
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
