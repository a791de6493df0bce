import type { VNode } from 'preact';
import { withQuery } from '../../api/client.js';
import { type Paged, type Queue, rate } from '../../api/types.js';
import { useResource } from '../../api/use-resource.js';
import { DELIVER, PUBLISH, READY, UNACKED } from '../../parts/columns.js';
import { Badge, QueueLink } from '../../parts/labels.js';
import { Card, Loaded } from '../../parts/layout.js';
import { type Column, Table } from '../../parts/table.js';

const NAME: Column<Queue> = {
  title: 'Queue',
  kind: 'name',
  cell: (queue) => (
    <>
      <QueueLink {...queue} /> {queue.vhost !== '/' && <Badge>{queue.vhost}</Badge>}{' '}
      {queue.consumers === 0 && <Badge tone="warn">no consumer</Badge>}
    </>
  ),
};

interface RankingProps {
  title: string;
  /** They are ranked by the first. */
  figures: [Column<Queue>, Column<Queue>];
  counts: (queue: Queue) => boolean;
  empty: string;
}

function Ranking({ title, figures, counts, empty }: RankingProps): VNode {
  const query = { page: 1, page_size: 5, sort: figures[0].sort ?? '', sort_reverse: 'true' };
  return (
    <Card title={title}>
      <Loaded resource={useResource<Paged<Queue>>(withQuery('queues', query))}>
        {({ items }) => (
          <Table columns={[NAME, ...figures]} rows={items.filter(counts)} empty={empty} />
        )}
      </Loaded>
    </Card>
  );
}

export function TopQueues(): VNode {
  return (
    <div class="pair">
      <Ranking
        title="Busiest queues"
        figures={[PUBLISH, DELIVER]}
        counts={(queue) => rate(queue, 'publish') > 0}
        empty="Nothing is being published."
      />
      <Ranking
        title="Longest queues"
        figures={[READY, UNACKED]}
        counts={(queue) => Boolean(queue.messages_ready)}
        empty="No message is waiting."
      />
    </div>
  );
}
