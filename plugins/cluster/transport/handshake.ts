import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { resolve } from 'node:path';
import type { Duplex } from 'node:stream';
import { BrokerError } from 'warrenmq';
import type { NodeInfo } from '../membership/status.js';
import type { Options } from '../options.js';

const GREETING = Buffer.from('WARREN\x00\x01');
const NONCE_BYTES = 32;
const PROOF_BYTES = 32;

/** What a node says when it dials another. `from` and `to` are member ids. */
export interface Hello {
  readonly from: number;
  readonly to: number;
  /** Set if the stream is a tunnel for a client of this protocol. */
  readonly pass?: { readonly protocol: string; readonly peer: object };
}

/**
 * Opens authenticated streams between nodes. Each side sends a nonce, and proves that it knows the
 * secret with an HMAC of both nonces and the caller's hello.
 */
export class Handshake {
  constructor(
    private readonly options: Pick<Options, 'tls' | 'secret' | 'lease'>,
    private readonly configDirectory: string,
  ) {}

  async dial(node: NodeInfo, hello: Hello): Promise<Socket> {
    const socket = await this.connect(node);
    return this.run(socket, async (own, other) => {
      const text = Buffer.from(JSON.stringify(hello));
      const length = Buffer.alloc(2);
      length.writeUInt16BE(text.length);
      socket.write(Buffer.concat([this.proof('caller', own, other, text), length, text]));
      const proof = await read(socket, PROOF_BYTES);
      if (!timingSafeEqual(proof, this.proof('called', own, other, text))) throw wrongSecret();
      return socket;
    });
  }

  accept(stream: Duplex): Promise<Hello> {
    return this.run(stream, async (own, other) => {
      const head = await read(stream, PROOF_BYTES + 2);
      const text = await read(stream, head.readUInt16BE(PROOF_BYTES));
      if (!timingSafeEqual(head.subarray(0, PROOF_BYTES), this.proof('caller', other, own, text))) {
        // Random bytes in place of a proof tell the caller that the secrets differ, and no more.
        stream.write(randomBytes(PROOF_BYTES));
        throw wrongSecret();
      }
      stream.write(this.proof('called', other, own, text));
      return JSON.parse(text.toString());
    });
  }

  private async connect({ status }: NodeInfo): Promise<Socket> {
    const { tls } = this.options;
    const load = async (path?: string): Promise<Buffer | undefined> =>
      path === undefined ? undefined : readFile(resolve(this.configDirectory, path));
    let socket: Socket;
    if (tls) {
      const [cert, key, ca] = await Promise.all([tls.cert, tls.key, tls.ca].map(load));
      const { connect } = await import('node:tls');
      socket = connect({ ...status.address, cert, key, ca, passphrase: tls.passphrase });
    } else socket = connect(status.address!);
    return socket.setNoDelay().on('error', () => {});
  }

  /** Exchanges nonces and runs `prove`. It hangs up if that fails, or takes longer than a lease. */
  private async run<Result>(
    stream: Duplex,
    prove: (ownNonce: Buffer, otherNonce: Buffer) => Promise<Result>,
  ): Promise<Result> {
    const timeOut = (): unknown => stream.destroy(new Error('the handshake timed out'));
    const timer = setTimeout(timeOut, this.options.lease);
    try {
      const own = randomBytes(NONCE_BYTES);
      stream.write(Buffer.concat([GREETING, own]));
      if (!(await read(stream, GREETING.length)).equals(GREETING)) {
        throw new Error('the other side does not speak this version of the cluster protocol');
      }
      return await prove(own, await read(stream, NONCE_BYTES));
    } catch (error) {
      stream.destroy();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  private proof(role: 'caller' | 'called', ...parts: Buffer[]): Buffer {
    const hmac = createHmac('sha256', this.options.secret);
    return hmac.update(role).update(Buffer.concat(parts)).digest();
  }
}

function wrongSecret(): BrokerError {
  return new BrokerError('access-refused', "the two do not have the same 'secret'");
}

function read(stream: Duplex, size: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const attempt = (): void => {
      const bytes: Buffer | null = stream.read(size);
      if (!bytes && !stream.destroyed) return;
      stream.off('readable', attempt).off('close', attempt);
      if (bytes?.length === size) resolve(bytes);
      else reject(stream.errored ?? new Error('the other side has hung up'));
    };
    stream.on('readable', attempt).on('close', attempt);
    attempt();
  });
}
