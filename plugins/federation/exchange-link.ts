import {
  type Binding,
  BrokerError,
  type Exchange,
  type JobRun,
  type Message,
  type QueueSummary,
  type Timer,
} from 'warrenmq';
import type { Endpoint } from '../amqp-client/api.js';
import {
  hopsIn,
  mayCross,
  RECEIVED_FROM,
  type Site,
  UPSTREAM_EXCHANGE_TYPE,
} from '../exchange-fanout/api.js';
import { argumentsUpstream } from './bound-from.js';
import { Link, unlessMissing } from './link.js';
import { UpstreamBindings } from './upstream-bindings.js';

const CHECK_INTERVAL_MS = 30_000;
const SPARE_CHECK_INTERVAL_MS = 500;
const PURPOSE = { 'x-internal-purpose': 'federation' };

type Suffix = 'A' | 'B';

const asLong = (value: number | undefined): bigint | undefined =>
  value === undefined ? undefined : BigInt(value);

/** The queue that collects messages while the link's own is replaced. */
const spareOf = (queue: string): string => `${queue} S`;

const isUnused = ({ messages, consumers }: QueueSummary): boolean => messages + consumers === 0;

const hasExchange = async (broker: Endpoint, name: string): Promise<boolean> =>
  (await unlessMissing(broker.checkExchange(name).then(() => true))) ?? false;

/**
 * Consumes from a queue of its own at the upstream, which collects messages while the link is down.
 * An internal exchange stands between the upstream exchange and that queue, and has the bindings:
 *
 *     orders --(our bindings)--> "federation: orders -> us A" --> "federation: orders -> us"
 *
 * AMQP cannot list bindings. So each run fills a new internal exchange, B after A and A after B, and
 * then deletes the former with whatever it had.
 */
export class ExchangeLink extends Link<Exchange> {
  private following: { bindings: UpstreamBindings; fail: JobRun['fail'] } | undefined;
  /** The queue of the latest run. The cluster's name, which is part of it, may have changed since. */
  private lastQueue: string | undefined;

  bindingChanged(binding: Binding, exists: boolean): void {
    if (!this.following) return;
    const { bindings, fail } = this.following;
    (exists ? bindings.add([binding]) : bindings.remove(binding)).catch(fail);
  }

  override async cleanUp(signal: AbortSignal): Promise<void> {
    if (this.upstream.settings['resource-cleanup-mode'] === 'never') return;
    const source = await this.openUpstream({ signal });
    try {
      const queue = this.lastQueue ?? this.queueAt(source);
      const queues = [queue, spareOf(queue)];
      // Another link has taken it over, as when an upstream gets a new name or address.
      for (const name of queues) {
        if ((await unlessMissing(source.checkQueue(name)))?.consumers) return;
      }
      for (const name of queues) await source.deleteQueue(name);
      for (const suffix of ['A', 'B']) await source.deleteExchange(`${queue} ${suffix}`);
    } finally {
      await source.close();
    }
  }

  protected async begin(source: Endpoint, run: JobRun): Promise<void> {
    const queue = this.queueAt(source);
    this.lastQueue = queue;
    const isAsDefined = await this.declareQueue(source, queue);
    const forwarder = await this.forwarderFrom(source, run, {
      readdress: this.readdresser(source),
      consumerTag: this.upstream.settings['consumer-tag'],
    });
    const spare = spareOf(queue);
    const hasSpare = await unlessMissing(source.checkQueue(spare));
    if (!(await hasExchange(source, this.upstreamResource))) {
      const { type, durable, autoDelete, arguments: args } = this.resource;
      const name = this.upstreamResource;
      await source.declareExchange({ name, type, durable, autoDelete, arguments: args });
    }
    run.defer(() => {
      this.following = undefined;
    });
    const suffix = await this.renewBindings(source, queue, run);
    const restartIfDrained = async (name: string): Promise<void> => {
      const { messages } = await source.checkQueue(name);
      if (messages === 0 && forwarder.pending === 0) await this.restart();
    };
    // It consumes only now, as each run that failed before this would use up a delivery upstream.
    // The spare has lost its binding by now. It has the older messages, so it is emptied first.
    if (hasSpare && !isUnused(await source.checkQueue(spare))) {
      await forwarder.start(spare);
      this.checkRegularly(run, SPARE_CHECK_INTERVAL_MS, async () => {
        // This keeps the queue from expiring while it has no consumer.
        await source.checkQueue(queue);
        await restartIfDrained(spare);
      });
    } else {
      if (hasSpare) await source.deleteQueue(spare);
      await forwarder.start(queue);
    }
    this.checkRegularly(run, CHECK_INTERVAL_MS, async () => {
      // Nothing tells a client that an exchange was deleted, and its bindings with it.
      await source.checkExchange(this.upstreamResource);
      await source.checkExchange(`${queue} ${suffix}`);
      if (!isAsDefined) await restartIfDrained(queue);
    });
  }

  private get here(): Site {
    const { clusterName } = this.ctx.operations.globalParameters;
    return { cluster: clusterName, vhost: this.resource.vhost.name };
  }

  private siteOf({ uri, serverProperties, vhost }: Endpoint): Site {
    return { cluster: uri.local ? this.here.cluster : serverProperties.cluster_name, vhost };
  }

  /** RabbitMQ's name for the link's queue, so that either broker can take over from the other. */
  private queueAt(source: Endpoint): string {
    const { name, vhost } = this.resource;
    const own = name === this.upstreamResource ? '' : `:${name}`;
    const place = vhost.name === source.vhost ? own : `:${vhost.name}:${name}`;
    return `federation: ${this.upstreamResource} -> ${this.here.cluster}${place}`;
  }

  /** Resolves with false if the queue has former settings, which it keeps until it is empty. */
  private async declareQueue(source: Endpoint, name: string): Promise<boolean> {
    const { settings } = this.upstream;
    const args = {
      'x-expires': asLong(settings.expires),
      'x-message-ttl': asLong(settings['message-ttl']),
      ...PURPOSE,
      'x-queue-type': settings['queue-type'],
    };
    const given = Object.entries(args).filter(([, value]) => value !== undefined);
    const declaration = { name, durable: true, arguments: Object.fromEntries(given) };
    try {
      await source.declareQueue(declaration);
    } catch (error) {
      const differs = BrokerError.from(error).code === 'precondition-failed';
      const existing = differs && (await unlessMissing(source.checkQueue(name)));
      if (!existing) throw error;
      if (!isUnused(existing)) return false;
      const spare = spareOf(name);
      if (!(await unlessMissing(source.checkQueue(spare))))
        await source.declareQueue({ ...declaration, name: spare });
      for (const exchange of [`${name} A`, `${name} B`]) {
        if (await hasExchange(source, exchange))
          await source.bind({ source: exchange, destination: spare });
      }
      // If it is still empty, the spare has a copy of whatever it gets before it is deleted.
      if (!isUnused(await source.checkQueue(name))) return false;
      await source.deleteQueue(name);
      await source.declareQueue(declaration);
    }
    return true;
  }

  /** At every step, one of the two internal exchanges has all the bindings that were in force. */
  private async renewBindings(source: Endpoint, queue: string, run: JobRun): Promise<Suffix> {
    const hasA = await hasExchange(source, `${queue} A`);
    const hasB = await hasExchange(source, `${queue} B`);
    const replace = async (former: Suffix, next: Suffix): Promise<void> => {
      await source.bind({ source: `${queue} ${next}`, destination: queue });
      const bindings = this.bindingsTo(source, queue, next);
      this.following = { bindings, fail: run.fail };
      await bindings.add(this.resource.bindings);
      await source.deleteExchange(`${queue} ${former}`);
    };
    // A run has ended half way, and either exchange may be the complete one.
    if (hasA && hasB) await replace('B', 'A');
    const [former, next] = hasB && !hasA ? (['B', 'A'] as const) : (['A', 'B'] as const);
    await this.declareInternalExchange(source, `${queue} ${next}`, run.signal);
    await replace(former, next);
    return next;
  }

  private async declareInternalExchange(
    source: Endpoint,
    name: string,
    signal: AbortSignal,
  ): Promise<void> {
    const common = { name, durable: true, internal: true, autoDelete: true };
    const { cluster, vhost } = this.here;
    const args = {
      'x-max-hops': BigInt(this.upstream.settings['max-hops']),
      'x-downstream-name': cluster,
      'x-downstream-vhost': vhost,
      ...PURPOSE,
    };
    // This has its own connection, since a RabbitMQ 3 closes the connection for an unknown type.
    const trial = await this.openUpstream({ signal }, [source.uri]);
    try {
      await trial.declareExchange({ ...common, type: UPSTREAM_EXCHANGE_TYPE, arguments: args });
    } catch {
      await source.declareExchange({ ...common, type: 'fanout', arguments: PURPOSE });
    } finally {
      await trial.close();
    }
  }

  private bindingsTo(source: Endpoint, queue: string, suffix: Suffix): UpstreamBindings {
    const { name, vhost } = this.resource;
    const maxHops = this.upstream.settings['max-hops'];
    const from = { ...this.here, exchange: `${vhost.name}:${name} ${suffix}` };
    const to = this.siteOf(source);
    const ends = { source: this.upstreamResource, destination: `${queue} ${suffix}` };
    return new UpstreamBindings(source, (binding) => {
      const args = argumentsUpstream(binding.arguments, maxHops, from, to);
      return args && { ...ends, kind: 'exchange', key: binding.key, arguments: args };
    });
  }

  private readdresser(
    source: Endpoint,
  ): (message: Message, redelivered: boolean) => Message | undefined {
    const { here, userId } = this;
    const { cluster, vhost } = this.siteOf(source);
    const exchange = this.resource.name;
    const maxHops = this.upstream.settings['max-hops'];
    const origin = { uri: String(source.uri), exchange: this.upstreamResource };
    return (message, redelivered) => {
      const hops = hopsIn(message.header(RECEIVED_FROM));
      // A RabbitMQ without the plugin has not filtered them.
      if (!mayCross(hops, maxHops, here)) return undefined;
      const hop = { ...origin, redelivered, 'cluster-name': cluster, vhost };
      const headers = { [RECEIVED_FROM]: [hop, ...hops] };
      return message.with({ exchange, properties: { ...userId, headers } });
    };
  }

  private checkRegularly(run: JobRun, intervalMs: number, check: () => Promise<void>): void {
    const clock = this.ctx.monotonicClock;
    let timer: Timer | undefined;
    const schedule = (): void => {
      if (run.signal.aborted) return;
      timer = clock.at(clock.now() + intervalMs, () => check().then(schedule, run.fail));
    };
    schedule();
    run.defer(() => timer?.cancel());
  }
}
