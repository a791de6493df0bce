import {
  BrokerError,
  Deferred,
  type JobRun,
  type JsonObject,
  type PluginContext,
  type User,
} from 'warrenmq';
import {
  type Destination,
  type EndpointOptions,
  Forwarder,
  openEndpoint,
  ReconnectingDestination,
  type Source,
  sourceFailed,
} from '../amqp-client/api.js';
import { readdresser } from './readdress.js';
import { addressOf, type Settings } from './settings.js';
import { prepareDestination, prepareSource } from './topology.js';

export interface ShovelDefinition {
  readonly name: string;
  /** A static shovel has none. */
  readonly vhost: string | undefined;
  readonly settings: Settings;
  readonly user: User | undefined;
}

export interface ShovelRun extends Pick<JobRun, 'signal' | 'fail' | 'retryAfter'> {
  /** One end has failed, and the run goes on until the destination works again. */
  interrupted(reason: BrokerError): void;
  resumed(): void;
}

const underscored = (fields: Record<string, string>): JsonObject =>
  Object.fromEntries(Object.entries(fields).map(([key, text]) => [key.replaceAll('-', '_'), text]));

/** One run of a shovel, from connecting to its ends until it fails or is stopped. */
export class Shovel {
  /** Resolves once it has moved as many messages as `src-delete-after` asks for. */
  readonly finished = new Deferred();
  private source: Source | undefined;
  private readonly destination: ReconnectingDestination;
  private forwarder: Forwarder | undefined;
  private readonly options: EndpointOptions;
  /** Set once the source is lost, while the run waits for the destination. */
  private sourceFailure: BrokerError | undefined;

  constructor(
    private readonly ctx: PluginContext,
    private readonly definition: ShovelDefinition,
    private readonly run: ShovelRun,
    private readonly afterProbe: boolean,
  ) {
    const { name, user } = definition;
    this.options = {
      name: `Shovel ${name}`,
      user,
      signal: run.signal,
      failed: (reason) => this.loseSource(reason),
    };
    const delay = definition.settings.reconnectDelaySeconds;
    this.destination = new ReconnectingDestination(ctx.monotonicClock, {
      open: (events) => this.openDestination({ ...this.options, ...events }),
      failed: (reason) => {
        const again = delay !== 0 && this.needsItsSource;
        if (again) run.interrupted(reason);
        else run.fail(reason);
        return again;
      },
      reopened: () => {
        if (!this.sourceFailure) run.resumed();
        this.forwarder?.retry();
      },
      drained: () => this.forwarder?.updateFlow(),
      delayMs: delay && delay * 1000,
    });
    run.signal.addEventListener('abort', () => void this.close());
  }

  /** Whether the next run begins with one message at a time. One that never began passes it on. */
  get probed(): boolean {
    return this.forwarder?.probed ?? this.afterProbe;
  }

  /** Its fields in a status row, under RabbitMQ's names. */
  get details(): JsonObject {
    const { source, destination } = this.definition.settings;
    const { limit = Infinity, forwarded = 0, pending = 0, refusal } = this.forwarder ?? {};
    const unacked = limit === Infinity ? 'unlimited' : limit - forwarded;
    const { blocked, failure } = this.destination;
    const reason = (failure ?? this.sourceFailure)?.message ?? blocked ?? refusal;
    return {
      src_protocol: source.protocol,
      src_uri: String(this.source?.uri ?? source.uris[0]),
      dest_protocol: destination.protocol,
      dest_uri: String(this.destination.uri ?? destination.uris[0]),
      ...underscored({ ...addressOf('src', source), ...addressOf('dest', destination) }),
      blocked_status: blocked !== undefined ? 'blocked' : refusal ? 'flow' : 'running',
      ...(reason !== undefined && { reason }),
      remaining: unacked === 'unlimited' ? unacked : unacked - pending,
      remaining_unacked: unacked,
      pending,
      forwarded,
    };
  }

  /** The destination comes first, so that no message is taken while it has nowhere to go. */
  async start(): Promise<void> {
    const { ctx, destination } = this;
    const { settings } = this.definition;
    await destination.open();
    const { source, queue, messages } = await this.openSource();
    this.run.signal.throwIfAborted();
    const { deleteAfter } = settings.source;
    const limit =
      deleteAfter === 'never' ? Infinity : deleteAfter === 'queue-length' ? messages : deleteAfter;
    const hop = {
      ...this.identity,
      'src-uri': String(source.uri),
      'dest-uri': String(destination.uri),
      ...addressOf('src', settings.source),
      ...addressOf('dest', settings.destination),
    };
    const readdress =
      settings.destination.protocol === 'amqp10'
        ? <Same>(message: Same): Same => message
        : readdresser(settings.destination, hop, ctx.clock);
    const { prefetch, consumerTag, consumerArguments } = settings.source;
    this.forwarder = new Forwarder(ctx, source, destination, {
      ackMode: settings.ackMode,
      prefetch,
      oneAtATime: this.afterProbe,
      consumerTag,
      consumerArguments,
      readdress,
      limit,
      finished: this.finished.resolve,
    });
    await this.forwarder.start(queue);
  }

  /** The source closes last, so that it gets the acks for the destination's last confirms. */
  async close(): Promise<void> {
    this.forwarder?.stop();
    await this.destination.close();
    await this.source?.close();
  }

  /** Whether a new run would return deliveries, drop the queue of a `src-exchange`, or count anew. */
  private get needsItsSource(): boolean {
    const { forwarder } = this;
    const { ackMode, source } = this.definition.settings;
    if (!forwarder || ackMode !== 'on-confirm') return false;
    return forwarder.pending > 0 || source.exchange !== undefined || forwarder.limit < Infinity;
  }

  /** Ends the run, but not while the next one would only use up deliveries at another broker. */
  private loseSource(reason: BrokerError): void {
    const { run } = this;
    const { reconnectDelaySeconds } = this.definition.settings;
    const fail = (): void => sourceFailed(run, reason);
    if (reconnectDelaySeconds !== 0)
      this.sourceFailure = this.forwarder?.probeDestination(reason, fail);
    if (this.sourceFailure) run.interrupted(this.sourceFailure);
    else fail();
  }

  private get identity(): Record<string, string> {
    const { name, vhost } = this.definition;
    return {
      'shovelled-by': this.ctx.operations.globalParameters.clusterName,
      'shovel-type': vhost === undefined ? 'static' : 'dynamic',
      'shovel-name': name,
      ...(vhost !== undefined && { 'shovel-vhost': vhost }),
    };
  }

  private async openDestination(options: EndpointOptions): Promise<Destination> {
    const { ctx } = this;
    const end = this.definition.settings.destination;
    if (end.protocol === 'amqp10') {
      const { openSender } = await import('./amqp10/sender.js');
      return openSender(ctx, end, this.identity, options);
    }
    // A queue that is deleted must not swallow messages. The next connection declares it again.
    const returned = (): void =>
      options.failed?.(
        new BrokerError('not-found', `the destination queue '${end.queue}' is gone`),
      );
    const endpoint = await openEndpoint(ctx, end.uris, {
      ...options,
      ...(end.queue && { returned }),
    });
    const { signal } = this.run;
    const close = (): void => void endpoint.close();
    signal.addEventListener('abort', close);
    try {
      signal.throwIfAborted();
      await prepareDestination(endpoint, end);
      return endpoint;
    } catch (error) {
      await endpoint.close();
      throw error;
    } finally {
      signal.removeEventListener('abort', close);
    }
  }

  private async openSource(): Promise<{ source: Source; queue: string; messages: number }> {
    const { ctx, options } = this;
    const end = this.definition.settings.source;
    if (end.protocol === 'amqp10') {
      const { openReceiver } = await import('./amqp10/receiver.js');
      this.source = await openReceiver(ctx, end.uris, options);
      return { source: this.source, queue: end.address!, messages: 0 };
    }
    const source = await openEndpoint(ctx, end.uris, options);
    this.source = source;
    this.run.signal.throwIfAborted();
    const { name, messages } = await prepareSource(source, end);
    return { source, queue: name, messages };
  }
}
