import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { path, read, reread, withQuery } from '../../api/client.js';
import type { Queue } from '../../api/types.js';
import { type Reader, type Resource, usePolled, useResource } from '../../api/use-resource.js';
import { count } from '../../format.js';
import { Badge } from '../../parts/labels.js';
import { Loaded, Page } from '../../parts/layout.js';
import { Filter } from '../../parts/paged-list.js';
import { href } from '../../state/route.js';
import { filterText, type MessageFilter, useFilter } from './filter.js';
import { JobButtons } from './job-buttons.js';
import { Jobs } from './jobs.js';
import { SHOWN_BYTES } from './message.js';
import { MessageTable } from './table.js';
import type { Listing, QueueName } from './types.js';

const PAGE_SIZE = 25;

export function BrowsePage(queue: QueueName): VNode {
  const { vhost, name } = queue;
  const { data } = useResource<Queue>(path`queues/${vhost}/${name}?columns=messages_ready`);
  const filter = useFilter();
  return (
    <Page
      title="Messages"
      trail={[
        ['Queues', href('queues')],
        [name, href('queues', vhost, name)],
      ]}
      badges={data && <Badge>{count(data.messages_ready)} ready</Badge>}
      actions={
        <button type="button" onClick={reread}>
          Refresh
        </button>
      }
    >
      <Jobs queue={queue} />
      <section class="card" aria-label="Messages">
        <header class="toolbar">
          <Filter label="Routing key" parameter="key" />
          <Filter label="Header, as name=value" parameter="header" />
          <output class="muted">Oldest first. Browsing consumes nothing.</output>
        </header>
        <Matches key={JSON.stringify(filter)} queue={queue} filter={filter} />
      </section>
    </Page>
  );
}

/** The page of messages after an id. Only a change reads it again, so its rows do not move. */
function useListing(queue: QueueName, filter: MessageFilter, after: number): Resource<Listing> {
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

function Matches({ queue, filter }: { queue: QueueName; filter: MessageFilter }): VNode {
  // The id that each page so far starts after. A queue can be read only forwards.
  const [starts, setStarts] = useState([0]);
  const [chosen, setChosen] = useState<ReadonlySet<number>>(new Set());
  const resource = useListing(queue, filter, starts.at(-1)!);
  const condition = filterText(filter);
  const empty = condition ? `No ready message has ${condition}.` : 'No message is ready.';
  return (
    <Loaded resource={resource}>
      {({ messages, next }) => (
        <>
          {(messages.length > 0 || chosen.size > 0) && (
            <JobButtons
              queue={queue}
              filter={filter}
              ids={[...chosen]}
              onClear={() => setChosen(new Set())}
            />
          )}
          <MessageTable
            messages={messages}
            chosen={chosen}
            onChoice={setChosen}
            empty={starts.length > 1 ? 'There are no further messages.' : empty}
          />
          {(starts.length > 1 || next !== null) && (
            <nav class="pager" aria-label="Pages">
              <span class="muted">Page {starts.length}</span>
              <button
                type="button"
                disabled={starts.length === 1}
                onClick={() => setStarts(starts.slice(0, -1))}
              >
                Previous
              </button>
              <button
                type="button"
                disabled={next === null || next === starts.at(-1)}
                onClick={() => setStarts([...starts, next!])}
              >
                Next
              </button>
            </nav>
          )}
        </>
      )}
    </Loaded>
  );
}
