import type { PluginContext } from '../contracts/index.js';
import { BrokerError } from '../message/errors.js';

/**
 * Closes every connection and refuses new ones until the node restarts. A storage calls this when
 * another node has taken its data over, because what this node has in memory is then out of date.
 */
export function stopServing(
  ctx: Pick<PluginContext, 'log' | 'alarm' | 'on' | 'connections'>,
  reason: string,
): void {
  const refusal = new BrokerError('connection-forced', reason);
  ctx.log.error(reason);
  ctx.alarm(reason);
  ctx.on('connect', () => {
    throw refusal;
  });
  void Promise.allSettled([...ctx.connections].map((connection) => connection.close(refusal)));
}
