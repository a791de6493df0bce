import { forEachPaced, type PluginContext, Traffic, type Vhost } from 'warrenmq';
import type { History } from './history.js';
import {
  churn,
  depth,
  depthOf,
  exchangeTraffic,
  octets,
  queueTraffic,
  sessionTraffic,
} from './readings.js';
import { sum } from './series.js';

/** Takes a round of samples now, and one at every interval until the plugin is disabled. */
export async function startSampling(ctx: PluginContext, history: History): Promise<void> {
  const round = async (): Promise<void> => {
    history.nextRound();
    await sample(ctx, history).catch((err) => ctx.log.error({ err }, 'sampling failed'));
    ctx.clock.at(history.nextDue, () => void round());
  };
  await round();
}

async function sample(ctx: PluginContext, history: History): Promise<void> {
  const { statistics, operations } = ctx;
  const traffic = statistics.trafficByVhost();
  history.record(statistics, churn(statistics.churn), 'totals');

  await forEachPaced([...ctx.vhosts], (vhost) =>
    sampleVhost(vhost, traffic.get(vhost) ?? new Traffic(), history),
  );
  await forEachPaced([...ctx.connections], (connection) => {
    history.record(connection, octets(connection), 'objects');
  });
  await forEachPaced([...operations.channels.all()], (session) => {
    history.record(session, sessionTraffic(session.traffic), 'objects');
  });
}

async function sampleVhost(vhost: Vhost, traffic: Traffic, history: History): Promise<void> {
  let total = depth(0, 0);
  await forEachPaced([...vhost.exchanges.values()], (exchange) => {
    history.record(exchange, exchangeTraffic(exchange.traffic), 'objects');
  });
  await forEachPaced([...vhost.queues.values()], async (queue) => {
    if (queue.hidden) return;
    const messages = await depthOf(queue);
    total = sum([messages], total);
    history.record(queue, Object.assign(queueTraffic(queue.traffic), messages), 'objects');
  });
  history.record(vhost, Object.assign(sessionTraffic(traffic), total), 'totals');
}
