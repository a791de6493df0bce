import { X509Certificate } from 'node:crypto';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Peer, PluginContext } from 'warrenmq';
import type { NodeInfo } from '../membership/status.js';
import type { Handshake, Hello } from './handshake.js';

type EncodedPeer = Omit<Peer, 'certificate'> & { readonly certificate?: string };

/** Pipes clients of this node to the node that serves them, each over a socket of its own. */
export class Tunnels {
  /** Each with the member id of the node at its far end. */
  private readonly sockets = new Map<Socket, number>();

  constructor(
    private readonly protocols: PluginContext['protocols'],
    private readonly handshake: Handshake,
  ) {}

  async open(
    from: number,
    to: NodeInfo,
    protocol: string,
    stream: Duplex,
    client: Peer,
  ): Promise<void> {
    const peer = { ...client, certificate: client.certificate?.toString() };
    const hello = { from, to: to.id, pass: { protocol, peer } };
    const socket = await this.handshake.dial(to, hello);
    if (stream.destroyed) return void socket.destroy();
    this.sockets.set(socket, to.id);
    // Each side is ended rather than destroyed, so that its last packets get through.
    stream.on('close', (failed?: boolean) => {
      socket.end().resume();
      // As a reset would, this tells a node that writes, but does not read, that the client is gone.
      if (failed) socket.once('data', () => socket.destroy());
    });
    stream.pipe(socket);
    socket.pipe(stream);
    socket.on('close', () => {
      this.sockets.delete(socket);
      stream.end(() => stream.destroy());
    });
  }

  /** Serves the client at the far end of a tunnel. */
  serve(stream: Duplex, { protocol, peer }: NonNullable<Hello['pass']>, via: Peer): void {
    const served = this.protocols.get(protocol);
    if (!served) throw new Error(`it has a client for '${protocol}', which is not enabled here`);
    const { certificate, ...rest } = peer as EncodedPeer;
    served.accept(stream, {
      ...rest,
      certificate: certificate === undefined ? undefined : new X509Certificate(certificate),
      transferred: via.transferred,
    });
  }

  /** Hangs up on the clients that one node serves, or on all. */
  close(memberId?: number): void {
    for (const [socket, to] of this.sockets) {
      if (memberId === undefined || to === memberId) socket.destroy();
    }
  }
}
