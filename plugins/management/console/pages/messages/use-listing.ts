import { useMemo } from 'preact/hooks';
import { path, read, withQuery } from '../../api/client.js';
import { type Reader, type Resource, usePolled } from '../../api/use-resource.js';
import type { MessageFilter } from './filter.js';
import { SHOWN_BYTES } from './message.js';
import type { Listing, QueueName } from './types.js';

const PAGE_SIZE = 25;

/**
 * A page of the messages after an id. It is read again only after a change, so rows do not move.
 */
export function useListing(
  queue: QueueName,
  filter: MessageFilter,
  after: number,
): Resource<Listing> {
  const target = withQuery(path`queues/${queue.vhost}/${queue.name}/messages`, {
    routing_key: filter.routing_key ?? '',
    headers: JSON.stringify(filter.headers ?? {}),
    limit: PAGE_SIZE,
    truncate: SHOWN_BYTES,
  });
  const reader = useMemo<Reader<Listing>>(
    () => async (signal) => {
      let listing: Listing = { messages: [], next: after };
      // One request searches only for so long, and a first match may lie deep in a long queue.
      while (listing.messages.length === 0 && listing.next !== null) {
        listing = await read(`${target}&after=${listing.next}`, signal);
      }
      return listing;
    },
    [target, after],
  );
  return usePolled(reader, false);
}
