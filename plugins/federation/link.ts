import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  BrokerError,
  type Exchange,
  type Job,
  type JobRun,
  type JsonObject,
  type Message,
  type PluginContext,
  type Queue,
} from 'warrenmq';
import {
  AmqpUri,
  type Endpoint,
  type EndpointOptions,
  Forwarder,
  type ForwarderOptions,
  openEndpoint,
  ReconnectingDestination,
  sourceFailed,
} from '../amqp-client/api.js';
import type { Upstream } from './upstreams.js';

export type Status = 'starting' | 'running' | 'error';

/** What the node that runs a link knows about it. */
export interface Report {
  readonly status: Status;
  readonly node: string;
  readonly since: number;
  readonly uri: string;
  readonly lastError: string | undefined;
}

const THIS_BROKER = [new AmqpUri('amqp://')];

/** Resolves with `undefined` if the broker does not have what was asked for. */
export async function unlessMissing<Result>(request: Promise<Result>): Promise<Result | undefined> {
  try {
    return await request;
  } catch (error) {
    if (BrokerError.from(error).code === 'not-found') return undefined;
    throw error;
  }
}

/** Brings the messages of one upstream to one exchange or queue. It is a job on one node. */
export abstract class Link<Resource extends Exchange | Queue = Exchange | Queue> {
  /** The same on every node, and after a restart. */
  readonly id: string;
  /** The name of the exchange or queue at the upstream. */
  readonly upstreamResource: string;
  /** Absent unless this node runs the link, or is about to try again. */
  report: Report | undefined;
  /** The links that it has replaced. Their upstream queues are cleaned up once it runs. */
  readonly predecessors: Link[] = [];
  private job: Job | undefined;
  /** Closes what the current run has opened so far. */
  private closeRun: (() => Promise<void>) | undefined;
  /** The latest forwarder. It outlasts its run, so that the next one can ask if it has `probed`. */
  private forwarder: Forwarder | undefined;

  constructor(
    protected readonly ctx: PluginContext,
    readonly resource: Resource,
    readonly upstream: Upstream,
  ) {
    const { kind, vhost, name } = resource;
    this.upstreamResource = upstream.settings[kind] ?? name;
    const key = JSON.stringify([vhost.name, kind, name, upstream.name, this.upstreamResource]);
    this.id = createHash('sha256').update(key).digest('hex').slice(0, 16);
  }

  /** Its fields in a status row or an event, under RabbitMQ's names. */
  get identity(): JsonObject {
    const { kind, vhost, name } = this.resource;
    return {
      [kind]: name,
      [`upstream_${kind}`]: this.upstreamResource,
      type: kind,
      vhost: vhost.name,
      upstream: this.upstream.name,
      id: this.id,
    };
  }

  equals({ resource, upstream }: Link): boolean {
    const own = this.upstream;
    return (
      resource === this.resource &&
      upstream.parameter === own.parameter &&
      isDeepStrictEqual([upstream.settings, upstream.user], [own.settings, own.user])
    );
  }

  /** Whether both lead to the same exchange or queue at the same address. */
  hasSameEnds(other: Link): boolean {
    return (
      this.id === other.id && `${this.upstream.settings.uri}` === `${other.upstream.settings.uri}`
    );
  }

  /** Each run waits for `after`, and calls `started` once it is under way. */
  start(after: Promise<unknown> | undefined, started: () => void): void {
    const { resource } = this;
    // The id of a resource that is declared anew keeps its job apart from that of the former.
    const name = `${resource.label} from '${this.upstream.name}' (${this.id} ${resource.id})`;
    this.job = this.ctx.job(name, {
      singleton: true,
      // So the links of one resource share a node, and each can clean up after the one that it replaces.
      beside: resource,
      start: (run) => this.run(run, after, started),
    });
  }

  async restart(): Promise<void> {
    await this.job?.restart();
  }

  async stop(): Promise<void> {
    await this.job?.stop();
  }

  /** Deletes what the link has made upstream for its own use. */
  async cleanUp(_signal: AbortSignal): Promise<void> {}

  /** Prepares the upstream, and begins to forward from it. */
  protected abstract begin(source: Endpoint, run: JobRun): Promise<void>;

  protected openUpstream(
    options: Pick<EndpointOptions, 'signal' | 'failed'>,
    uris = this.upstream.settings.uri,
  ): Promise<Endpoint> {
    return this.open(uris, options);
  }

  /** Makes the forwarder from `source` to this broker. It ends with the run. */
  protected async forwarderFrom(
    source: Endpoint,
    run: JobRun,
    options: Pick<ForwarderOptions, 'readdress' | 'consumerTag' | 'consumerArguments'>,
  ): Promise<Forwarder> {
    const { resource, upstream } = this;
    const { 'ack-mode': ackMode, 'prefetch-count': prefetch } = upstream.settings;
    const uri = String(source.uri);
    const destination = new ReconnectingDestination(this.ctx.monotonicClock, {
      open: async (events) => {
        await this.assertMayWrite();
        // A queue that has just been deleted must not swallow messages.
        const returned = (): void =>
          events.failed(new BrokerError('not-found', `${resource.label} is gone`));
        const mandatory = resource.kind === 'queue' && { returned };
        return this.open(THIS_BROKER, { signal: run.signal, ...events, ...mandatory });
      },
      failed: (reason): boolean => {
        const again = ackMode === 'on-confirm' && forwarder.pending > 0;
        if (again) {
          const fields = { ...this.identity, reason: reason.message };
          this.ctx.log.warn(fields, 'a federation link cannot publish');
          this.setStatus('error', uri, reason.message);
        } else run.fail(reason);
        return again;
      },
      reopened: (): void => {
        if (!forwarder.probed) this.setStatus('running', uri);
        forwarder.retry();
      },
      drained: (): void => forwarder.updateFlow(),
      delayMs: upstream.settings['reconnect-delay'] * 1000 || undefined,
    });
    const forwarder = new Forwarder(this.ctx, source, destination, {
      ackMode,
      prefetch,
      oneAtATime: this.forwarder?.probed,
      ...options,
    });
    this.forwarder = forwarder;
    const close = async (): Promise<void> => {
      forwarder.stop();
      // The source closes last, so that it gets the acks for the last confirms.
      await destination.close();
      await source.close();
    };
    this.closeRun = close;
    await destination.open();
    if (run.signal.aborted) await close();
    run.signal.throwIfAborted();
    return forwarder;
  }

  /** The change of properties that every forwarded message gets. */
  protected get userId(): Message['properties'] {
    return this.upstream.settings['trust-user-id'] ? {} : { userId: undefined };
  }

  /** Checks first, as a refused publish would count towards each message's delivery limit upstream. */
  private async assertMayWrite(): Promise<void> {
    const {
      resource,
      upstream: { user },
    } = this;
    const name = resource.kind === 'exchange' ? resource.name : 'amq.default';
    const request = {
      kind: 'exchange',
      vhost: resource.vhost.name,
      name,
      permission: 'write',
    } as const;
    if (!user || (await this.ctx.access.allows(user, request))) return;
    throw new BrokerError(
      'access-refused',
      `user '${user.name}' may not write to exchange '${name}'`,
    );
  }

  private open(
    uris: readonly AmqpUri[],
    options: Omit<EndpointOptions, 'name' | 'user'>,
  ): Promise<Endpoint> {
    const { resource, upstream } = this;
    return openEndpoint(this.ctx, uris, {
      name: `Federation link (upstream: ${upstream.name}, policy: ${resource.policy?.name})`,
      user: upstream.user,
      defaultVhost: resource.vhost.name,
      ...options,
    });
  }

  private async run(job: JobRun, after: unknown, started: () => void): Promise<void> {
    const { signal } = job;
    const { uri: uris, 'reconnect-delay': delay } = this.upstream.settings;
    if (delay > 0) job.retryAfter(delay * 1000);
    let uri = String(uris[0]);
    let failed = false;
    const fail = (error: unknown): void => {
      if (signal.aborted || failed) return;
      failed = true;
      const reason = BrokerError.from(error);
      const end = (): void => sourceFailed(job, reason);
      const waiting = this.forwarder?.probeDestination(reason, end);
      this.setStatus('error', uri, (waiting ?? reason).message);
      if (!waiting) {
        end();
        return;
      }
      const fields = { ...this.identity, reason: waiting.message };
      this.ctx.log.warn(fields, 'a federation link waits for its destination');
    };
    // An error stays on show while the link tries again.
    if (!this.report) this.setStatus('starting', uri);
    this.closeRun = undefined;
    // This does not wait for `begin`, which an upstream that has stopped answering would hold up.
    signal.addEventListener('abort', () => void this.closeRun?.());
    job.defer(async () => {
      await this.closeRun?.();
      if (!failed) this.report = undefined;
    });
    try {
      await after;
      await this.assertMayWrite();
      const source = await this.openUpstream({ signal, failed: fail });
      this.closeRun = () => source.close();
      signal.throwIfAborted();
      uri = String(source.uri);
      await this.begin(source, { ...job, fail });
      if (signal.aborted || failed) return;
      this.setStatus('running', uri);
      started();
    } catch (error) {
      fail(error);
    }
  }

  private setStatus(status: Status, uri: string, error?: string): void {
    const { ctx, identity } = this;
    const lastError = error ?? this.report?.lastError;
    this.report = { status, uri, lastError, node: ctx.node.name, since: ctx.clock.now() };
    const data = { ...identity, status, uri, ...(error !== undefined && { error }) };
    ctx.events.emit('federation.link.status', { vhost: this.resource.vhost.name, data });
    if (status === 'running') ctx.log.info({ ...identity, uri }, 'a federation link is running');
  }
}
