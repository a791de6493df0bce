import { randomInt } from 'node:crypto';
import type { Duplex } from 'node:stream';
import {
  BrokerError,
  type Cluster,
  type Member,
  type NodeState,
  type Peer,
  type PluginContext,
  type QueueBackend,
  type SharedCatalog,
  type Storage,
} from 'warrenmq';
import type { PostgresStorage } from '../storage-postgres/index.js';
import { MOVED, type Resource } from './forwarding/place.js';
import { Reference } from './forwarding/reference.js';
import * as life from './life.js';
import { receive } from './link/handshake.js';
import { NO_LEASE } from './membership/lease.js';
import { inTurns, isPinned, pinnedLog } from './membership/shares.js';
import type { Status } from './membership/status.js';
import { ClusterNode } from './node.js';
import type { Options } from './options.js';

/** The cluster as the kernel uses it, and the door by which other nodes come in. */
export class PostgresCluster implements Cluster {
  /** There from `join` on, which comes before any other call. */
  node!: ClusterNode;
  private placed = randomInt(1 << 20);

  constructor(
    private readonly ctx: PluginContext,
    private readonly options: Options,
  ) {}

  join(storage: Storage, member: Member): Promise<SharedCatalog> {
    this.node = new ClusterNode(this.ctx, this.options, storage as PostgresStorage<Status>, member);
    this.ctx.defer(() => life.leave(this.node));
    return life.join(this.node);
  }

  start(): Promise<void> {
    return life.start(this.node);
  }

  stop(): Promise<void> {
    return life.stop(this.node);
  }

  place(pinned: boolean): string {
    const { membership, replica, member } = this.node;
    if (pinned) return pinnedLog(membership.id!);
    const shards = inTurns(replica.holders);
    return shards[this.placed++ % shards.length] ?? member.mainLog;
  }

  holderOf(log: string): string | undefined {
    return this.node.routes.placeOf(log)?.node;
  }

  doubt(log: string): Promise<void> | undefined {
    const { membership, routes, conditions } = this.node;
    if (membership.lease.valid || isPinned(log)) return undefined;
    const holding = routes.holdings.get(log);
    const decided = (): boolean => membership.lease.valid || holding?.state === 'closed';
    return conditions.until(decided, NO_LEASE.message).then(() => {
      if (holding?.state === 'closed') throw MOVED;
    });
  }

  reference(resource: Resource, log: string): QueueBackend {
    return new Reference(this.node.routes, resource, log);
  }

  nodes(): NodeState[] {
    const { mesh, membership } = this.node;
    const { drained, isolated } = membership.status;
    const reachable = membership.lease.valid && !isolated;
    const self = { name: this.ctx.node.name, reachable, drained };
    const others = mesh.others.map((one) => {
      return { name: one.name, reachable: mesh.to(one) !== undefined, drained: one.status.drained };
    });
    return [self, ...others].sort((a, b) => a.name.localeCompare(b.name));
  }

  async ask<Answer>(name: string, question: string, input?: unknown): Promise<Answer> {
    const link = this.node.mesh.all.find(({ node }) => node.name === name);
    if (link) return link.call('plugin', { question, input });
    throw new BrokerError('unavailable', `node '${name}' cannot be reached`);
  }

  pass(protocol: string, stream: Duplex, peer: Peer): boolean {
    if (this.holderOf(this.node.member.mainLog) === this.ctx.node.name) return false;
    this.passOn(protocol, stream, peer).catch((error) => {
      const { message } = BrokerError.from(error);
      this.ctx.log.warn(
        { peer: peer.address },
        `a client of ${protocol} is turned away: ${message}`,
      );
      stream.destroy();
    });
    return true;
  }

  /** Takes a stream from the cluster's port. */
  async accept(stream: Duplex, peer: Peer): Promise<void> {
    const { secret, lease } = this.options;
    const { membership, mesh, tunnels } = this.node;
    try {
      const { from, to, pass } = await receive(stream, secret, lease);
      if (to !== membership.id) throw new Error('it was meant for another node');
      if (pass) tunnels.serve(stream, pass, peer);
      else await mesh.accept(stream, from);
    } catch (error) {
      const { message } = BrokerError.from(error);
      this.ctx.log.warn(
        { peer: peer.address },
        `a call to the cluster port is refused: ${message}`,
      );
      stream.destroy();
    }
  }

  private async passOn(protocol: string, stream: Duplex, peer: Peer): Promise<void> {
    const { member, conditions, service, mesh, tunnels, membership } = this.node;
    const holder = (): string | undefined => this.holderOf(member.mainLog);
    if (service.refusal) throw service.refusal;
    await conditions.until(() => holder() !== undefined, 'no node has the state of the vhosts');
    if (stream.destroyed) return;
    const other = mesh.others.find(({ name }) => name === holder());
    if (other) await tunnels.dig(membership.id!, other, protocol, stream, peer);
    else this.ctx.protocols.get(protocol)!.accept(stream, peer);
  }
}
