import { readFile } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { resolve } from 'node:path';
import type { Node } from '../membership/status.js';
import type { Options } from '../options.js';
import { type Hello, introduce } from './handshake.js';

/** Connects to a node, which has proved that it knows the secret when this resolves. */
export async function dial(
  { status }: Node,
  hello: Hello,
  { tls, secret, lease }: Options,
  configDirectory: string,
): Promise<Socket> {
  const load = async (path?: string): Promise<Buffer | undefined> =>
    path === undefined ? undefined : readFile(resolve(configDirectory, path));
  let socket: Socket;
  if (tls) {
    const [cert, key, ca] = await Promise.all([tls.cert, tls.key, tls.ca].map(load));
    const { connect } = await import('node:tls');
    socket = connect({ ...status.address, cert, key, ca, passphrase: tls.passphrase });
  } else socket = connect(status.address!);
  socket.setNoDelay().on('error', () => {});
  await introduce(socket, secret, hello, lease);
  return socket;
}
