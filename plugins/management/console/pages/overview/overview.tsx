import type { VNode } from 'preact';
import { type BrokerNode, type Overview, rate } from '../../api/types.js';
import { useCharted, useResource } from '../../api/use-resource.js';
import { count, perSecond } from '../../format.js';
import { Badge } from '../../parts/labels.js';
import { Loaded, Page, Tile } from '../../parts/layout.js';
import { DepthChart, RateChart } from '../../parts/traffic-charts.js';
import { href } from '../../state/route.js';
import { hasRole } from '../../state/session.js';
import { keptStore, useStore } from '../../state/store.js';
import { Definitions } from './definitions.js';
import { Alarms, Nodes } from './nodes.js';
import { TopQueues } from './top-queues.js';

const SPANS = { '1 min': 60, '10 min': 600, '1 h': 3600 };

/** How far back the charts go, in seconds. */
const chartSpan = keptStore(localStorage, 'span', 600);

function Span(): VNode {
  const chosen = useStore(chartSpan);
  return (
    <fieldset class="segments" aria-label="Time span of the charts">
      {Object.entries(SPANS).map(([label, seconds]) => (
        <button
          key={label}
          type="button"
          aria-pressed={seconds === chosen}
          onClick={() => chartSpan.set(seconds)}
        >
          {label}
        </button>
      ))}
    </fieldset>
  );
}

export function OverviewPage(): VNode {
  const resource = useCharted<Overview>('overview', useStore(chartSpan));
  const nodes = useResource<BrokerNode[]>(hasRole('monitoring') ? 'nodes' : undefined).data;
  const { data } = resource;
  return (
    <Page
      title="Overview"
      badges={data && <Badge>{`${data.product_name} ${data.product_version}`}</Badge>}
      actions={
        <>
          <Span />
          {hasRole('administrator') && <Definitions />}
        </>
      }
    >
      <Loaded resource={resource}>
        {(broker) => (
          <>
            <Alarms nodes={nodes} />
            <Totals broker={broker} />
            <div class="pair">
              <RateChart of={broker} />
              <DepthChart of={broker.queue_totals} />
            </div>
            <TopQueues />
            {nodes && <Nodes nodes={nodes} listeners={broker.listeners ?? []} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Totals({ broker }: { broker: Overview }): VNode {
  const { connections, consumers } = broker.object_totals;
  const unroutable = rate(broker, 'drop_unroutable') + rate(broker, 'return_unroutable');
  return (
    <div class="tiles">
      <Tile label="Publish" value={perSecond(rate(broker, 'publish'))} />
      <Tile label="Deliver" value={perSecond(rate(broker, 'deliver_get'))} />
      <Tile label="Unroutable" value={perSecond(unroutable)} link={href('explain')} />
      <Tile
        label="Queued messages"
        value={count(broker.queue_totals.messages ?? 0)}
        link={`${href('queues')}?sort=messages_ready&descending=1`}
      />
      <Tile label="Connections" value={count(connections)} link={href('connections')} />
      <Tile
        label="Consumers"
        value={count(consumers)}
        link={`${href('queues')}?sort=consumers&descending=1`}
      />
    </div>
  );
}
