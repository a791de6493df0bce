import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { path, reread } from '../../api/client.js';
import type { Queue } from '../../api/types.js';
import { useResource } from '../../api/use-resource.js';
import { count } from '../../format.js';
import { Badge } from '../../parts/labels.js';
import { Loaded, Page } from '../../parts/layout.js';
import { href } from '../../state/route.js';
import { FilterInputs, filterText, type MessageFilter, useFilter } from './filter.js';
import { Jobs } from './jobs.js';
import { Orders } from './orders.js';
import { MessageTable } from './table.js';
import type { QueueName } from './types.js';
import { useListing } from './use-listing.js';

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
          <FilterInputs />
          <output class="muted">Oldest first. Browsing consumes nothing.</output>
        </header>
        <Matches key={JSON.stringify(filter)} queue={queue} filter={filter} />
      </section>
    </Page>
  );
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
            <Orders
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
