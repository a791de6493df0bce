import { forEachPaced, type PluginContext, Traffic, type Vhost } from 'warrenmq';
import type { History } from './history.js';
import {
  churn,
  depth,
  exchangeTraffic,
  isUsed,
  octets,
  queueTraffic,
  sessionTraffic,
  totalDepth,
} from './readings.js';

/** Takes a round of samples now, and one at every interval until the plugin is disabled. */
export async function startSampling(ctx: PluginContext, history: History): Promise<void> {
  ctx.on('synced', (milliseconds) => {
    history.syncs.count++;
    history.syncs.milliseconds += milliseconds;
  });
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
  await forEachPaced(vhost.exchanges.values(), (exchange) => {
    history.record(exchange, exchangeTraffic(exchange.traffic), 'objects');
  });
  const total = await totalDepth(vhost.queues.values(), (queue, ready, unacked) => {
    if (ready + unacked === 0 && !isUsed(queue.traffic) && !history.knows(queue)) return;
    const reading = Object.assign(queueTraffic(queue.traffic), depth(ready, unacked));
    history.record(queue, reading, 'objects');
  });
  history.record(vhost, Object.assign(sessionTraffic(traffic), total), 'totals');
}
