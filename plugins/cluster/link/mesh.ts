import type { Duplex } from 'node:stream';
import { BrokerError, type PluginContext } from 'warrenmq';
import type { Membership } from '../membership/membership.js';
import type { Replica } from '../membership/replica.js';
import type { Node } from '../membership/status.js';
import type { Options } from '../options.js';
import { dial } from './dial.js';
import { Link } from './link.js';

/** A link that is missing for this many ticks is reported to the other nodes. */
const TICKS_TO_REPORT = 3;

interface MeshEvents {
  /** A link is up, and needs its `user`. */
  linked(link: Link): void;
  /** Another node has applied more of the catalog. */
  heard(): void;
}

/** Keeps one link to each other member. Of two nodes, the younger calls the older. */
export class Mesh {
  private readonly links = new Map<number, Link>();
  private readonly dialling = new Set<number>();
  private readonly troubles = new Map<number, BrokerError>();
  private ticksWithout = new Map<number, number>();
  private closed = false;

  constructor(
    private readonly ctx: PluginContext,
    private readonly options: Options,
    private readonly membership: Membership,
    private readonly replica: Replica,
    private readonly events: MeshEvents,
  ) {}

  get others(): Node[] {
    return this.replica.members.filter(({ name }) => name !== this.ctx.node.name);
  }

  get all(): Link[] {
    return [...this.links.values()].filter(({ failure }) => !failure);
  }

  /** The members that this node has had no link to for a while. */
  get unreachable(): number[] {
    return [...this.ticksWithout].flatMap(([id, ticks]) => (ticks > TICKS_TO_REPORT ? id : []));
  }

  to({ id }: Node): Link | undefined {
    const link = this.links.get(id);
    return link?.failure ? undefined : link;
  }

  /** Why the latest call to a node has failed. */
  troubleWith({ id }: Node): BrokerError | undefined {
    return this.troubles.get(id);
  }

  /** The replica has changed. */
  update(): void {
    for (const [id, link] of this.links) {
      if (this.replica.members.some((one) => one.id === id)) link.catchUp();
      else this.drop(link, 'it has left the cluster');
    }
  }

  tick(): void {
    for (const link of this.all) link.tick();
    const missing = this.others.filter((one) => !this.to(one));
    const started = missing.filter(({ status }) => status.phase !== 'starting');
    const { ticksWithout } = this;
    this.ticksWithout = new Map(started.map(({ id }) => [id, (ticksWithout.get(id) ?? 0) + 1]));
    for (const node of missing) {
      const ours = node.id < this.membership.id! && !this.membership.expelled;
      if (ours && node.status.address && !this.dialling.has(node.id)) void this.call(node);
    }
  }

  /** Takes the stream of a node that has called. */
  async accept(stream: Duplex, from: number): Promise<void> {
    await this.replica.refresh();
    const node = this.others.find(({ id }) => id === from);
    if (!node) throw new Error('it is not a member');
    this.add(node, stream);
  }

  /** Has the other nodes look at the database now, rather than at their next turn. */
  alert(): Promise<unknown> {
    return Promise.allSettled(this.all.map((link) => link.call('look')));
  }

  dropAll(cause: string): void {
    for (const link of this.links.values()) this.drop(link, cause);
  }

  close(): void {
    this.closed = true;
    this.dropAll('this node has stopped');
  }

  private async call(node: Node): Promise<void> {
    const { ctx, membership, troubles } = this;
    const hello = { from: membership.id!, to: node.id };
    this.dialling.add(node.id);
    try {
      const socket = await dial(node, hello, this.options, ctx.node.configDirectory);
      if (hello.from === membership.id) this.add(node, socket);
      else socket.destroy();
      troubles.delete(node.id);
    } catch (error) {
      const { host, port } = node.status.address!;
      const { code, message } = BrokerError.from(error);
      const trouble = `node '${node.name}' cannot be reached at ${host}:${port}: ${message}`;
      if (troubles.get(node.id)?.message !== trouble) ctx.log.warn(trouble);
      troubles.set(node.id, new BrokerError(code, trouble));
    } finally {
      this.dialling.delete(node.id);
    }
  }

  private add(node: Node, stream: Duplex): void {
    // Either may have been expelled during the handshake.
    const ids = this.replica.members.map(({ id }) => id);
    const members = ids.includes(node.id) && ids.includes(this.membership.id!);
    if (!members || this.closed || stream.destroyed) return void stream.destroy();
    this.links.get(node.id)?.close('it has called again');
    const link = new Link(node, stream, this.replica, () => this.events.heard());
    this.links.set(node.id, link);
    link.catchUp();
    this.events.linked(link);
  }

  private drop(link: Link, cause: string): void {
    this.links.delete(link.node.id);
    this.troubles.delete(link.node.id);
    link.close(cause);
  }
}
