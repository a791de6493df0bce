import { forEachPaced, type PluginContext, TimedJob, type Traffic, type Vhost } from 'warrenmq';
import type { Survey } from '../nodes/survey.js';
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
export async function startSampling(
  ctx: PluginContext,
  history: History,
  survey: Survey,
): Promise<void> {
  ctx.on('synced', (milliseconds) => {
    history.syncs.count++;
    history.syncs.milliseconds += milliseconds;
  });
  const job: TimedJob = new TimedJob('sampling', ctx.monotonicClock, ctx.log, async () => {
    history.nextRound();
    try {
      await sample(ctx, history, survey);
    } finally {
      job.runAt(history.nextDue);
    }
  });
  await job.run();
}

async function sample(ctx: PluginContext, history: History, survey: Survey): Promise<void> {
  const { statistics, operations } = ctx;
  await survey.refresh();
  const traffic = statistics.trafficByVhost();
  history.record(statistics, churn(statistics.churn), 'totals');

  await forEachPaced([...ctx.vhosts], (vhost) =>
    sampleVhost(vhost, survey.trafficOf(vhost, traffic.get(vhost)), history, survey),
  );
  await forEachPaced([...ctx.connections], (connection) => {
    history.record(connection, octets(connection), 'objects');
  });
  await forEachPaced([...operations.channels.all()], (session) => {
    history.record(session, sessionTraffic(session.traffic), 'objects');
  });
}

async function sampleVhost(
  vhost: Vhost,
  traffic: Traffic,
  history: History,
  survey: Survey,
): Promise<void> {
  await forEachPaced(vhost.exchanges.values(), (exchange) => {
    history.record(
      exchange,
      exchangeTraffic(survey.trafficOf(exchange, exchange.traffic)),
      'objects',
    );
  });
  const total = await totalDepth(vhost, survey, (queue, ready, unacked) => {
    const counts = survey.trafficOf(queue, queue.traffic);
    if (ready + unacked === 0 && !isUsed(counts) && !history.knows(queue)) return;
    const reading = Object.assign(queueTraffic(counts), depth(ready, unacked));
    history.record(queue, reading, 'objects');
  });
  history.record(vhost, Object.assign(sessionTraffic(traffic), total), 'totals');
}
