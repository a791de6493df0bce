import { X509Certificate } from 'node:crypto';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Peer, PluginContext } from 'warrenmq';
import type { Node } from '../membership/status.js';
import type { Options } from '../options.js';
import { dial } from './dial.js';
import type { Hello } from './handshake.js';

type Passed = Omit<Peer, 'certificate'> & { readonly certificate?: string };

/** Clients of this node that another serves. Each has a connection of its own to that node. */
export class Tunnels {
  private readonly open = new Map<Socket, number>();

  constructor(
    private readonly ctx: PluginContext,
    private readonly options: Options,
  ) {}

  async dig(from: number, to: Node, protocol: string, stream: Duplex, client: Peer): Promise<void> {
    const peer = { ...client, certificate: client.certificate?.toString() };
    const hello = { from, to: to.id, pass: { protocol, peer } };
    const socket = await dial(to, hello, this.options, this.ctx.node.configDirectory);
    if (stream.destroyed) return void socket.destroy();
    this.open.set(socket, to.id);
    // Each side is ended rather than destroyed, so that its last packets get through.
    stream.on('close', () => socket.end().resume()).pipe(socket);
    socket.pipe(stream);
    socket.on('close', () => {
      this.open.delete(socket);
      stream.end(() => stream.destroy());
    });
  }

  /** Serves the client at the far end of a tunnel. */
  serve(stream: Duplex, { protocol, peer }: NonNullable<Hello['pass']>, via: Peer): void {
    const served = this.ctx.protocols.get(protocol);
    if (!served) throw new Error(`it has a client for '${protocol}', which is not enabled here`);
    const { certificate, ...rest } = peer as Passed;
    served.accept(stream, {
      ...rest,
      certificate: certificate === undefined ? undefined : new X509Certificate(certificate),
      transferred: via.transferred,
    });
  }

  /** Hangs up on the clients that one node serves, or on all. */
  close(node?: number): void {
    for (const [socket, to] of this.open) if (to === (node ?? to)) socket.destroy();
  }
}
