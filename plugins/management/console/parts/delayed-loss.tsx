import type { VNode } from 'preact';
import { path } from '../api/client.js';
import type { Exchange } from '../api/types.js';
import { useResource } from '../api/use-resource.js';
import { plural } from '../format.js';

export const DELAYED_TYPE = 'x-delayed-message';

interface DelayedCount {
  exchange: string;
  messages: number;
}

interface DelayedLossProps {
  vhost: string;
  /** The delayed exchanges that will be deleted. */
  exchanges: readonly string[];
}

/** Says how many waiting messages go with some delayed exchanges. */
export function DelayedLoss({ vhost, exchanges }: DelayedLossProps): VNode {
  const { data, error } = useResource<DelayedCount[]>(path`delayed-message-counts/${vhost}`);
  if (!data && !error) return <p class="muted">Counting delayed messages…</p>;
  const counted = (data ?? []).filter(({ exchange }) => exchanges.includes(exchange));
  // An exchange keeps its messages while its plugin is off or its node is down.
  if (counted.length < exchanges.length) {
    return <p>Every delayed message will be lost. They cannot be counted at the moment.</p>;
  }
  const total = counted.reduce((sum, { messages }) => sum + messages, 0);
  return <p>{plural(total, 'delayed message')} will be lost.</p>;
}

interface AutoDeleteLossProps {
  vhost: string;
  exchange: string;
}

/** For a binding that is about to go: an auto-delete exchange goes with its last one. */
export function AutoDeleteLoss({ vhost, exchange }: AutoDeleteLossProps): VNode | null {
  const target = path`exchanges/${vhost}/${exchange}`;
  const { data } = useResource<Exchange>(target, false);
  if (data?.type !== DELAYED_TYPE || !data.auto_delete) return null;
  return (
    <>
      <p>The exchange “{exchange}” is deleted with its last binding. In that case:</p>
      <DelayedLoss vhost={vhost} exchanges={[exchange]} />
    </>
  );
}
