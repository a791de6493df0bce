import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { RouteExplanation } from 'warrenmq';
import { path, post } from '../../api/client.js';
import type { Queue } from '../../api/types.js';
import { type Reader, usePolled, useResource } from '../../api/use-resource.js';
import { count, plural } from '../../format.js';
import { Badge, exchangeId, QueueLink } from '../../parts/labels.js';
import { Loaded, Problem } from '../../parts/layout.js';
import { HopCard } from './hop.js';
import type { Probe } from './probe.js';

const MAX_QUEUES = 8;

export function Explanation({ probe: { vhost, exchange, key, headers } }: { probe: Probe }): VNode {
  const reader = useMemo<Reader<RouteExplanation>>(
    () => async (signal) => {
      const target = path`exchanges/${vhost}/${exchangeId(exchange)}/explain`;
      const body = { routing_key: key, headers };
      return post(target, body, signal);
    },
    [],
  );
  const resource = usePolled(reader, false);
  // A missing exchange is a valid answer, not an error.
  if (resource.error) return <Problem>{resource.error.message}</Problem>;
  return (
    <Loaded resource={resource}>
      {({ queues, hops }) => (
        <>
          <Verdict vhost={vhost} queues={queues} />
          {hops.map((hop) => (
            <HopCard key={hop.exchange} vhost={vhost} hop={hop} />
          ))}
        </>
      )}
    </Loaded>
  );
}

function Verdict({ vhost, queues }: { vhost: string; queues: string[] }): VNode {
  const routed = queues.length > 0;
  return (
    <section
      class={routed ? 'verdict good' : 'verdict bad'}
      aria-label="Verdict"
      aria-live="polite"
    >
      <h2>It would reach {routed ? plural(queues.length, 'queue') : 'no queue'}.</h2>
      {!routed && (
        <p>It is returned to a publisher that sets “mandatory”, and otherwise dropped.</p>
      )}
      {queues.slice(0, MAX_QUEUES).map((name) => (
        <Arrival key={name} vhost={vhost} name={name} />
      ))}
      {queues.length > MAX_QUEUES && <p>and {count(queues.length - MAX_QUEUES)} more</p>}
    </section>
  );
}

/** A message that is routed may still be waiting for a consumer. */
function Arrival({ vhost, name }: { vhost: string; name: string }): VNode {
  const { data } = useResource<Queue>(
    path`queues/${vhost}/${name}?columns=consumers,messages_ready`,
    false,
  );
  return (
    <p>
      <QueueLink vhost={vhost} name={name} />{' '}
      {data && <span class="muted">{count(data.messages_ready)} ready</span>}{' '}
      {data?.consumers === 0 && <Badge tone="warn">no consumer</Badge>}
    </p>
  );
}
