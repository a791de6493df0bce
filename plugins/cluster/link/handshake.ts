import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { BrokerError } from 'warrenmq';

// Each side sends a challenge, and proves with it that it knows the secret. The proofs cover the
// caller's hello, which says who calls whom and what for.
const GREETING = Buffer.from('WARREN\x00\x01');
const NONCE = 32;
const PROOF = 32;

/** What a node says when it calls another, by their ids. */
export interface Hello {
  readonly from: number;
  readonly to: number;
  /** Set if the stream is a client's, for this protocol. */
  readonly pass?: { readonly protocol: string; readonly peer: object };
}

const proofOf = (secret: string, role: string, ...parts: Buffer[]): Buffer =>
  createHmac('sha256', secret).update(role).update(Buffer.concat(parts)).digest();

function assertProof(given: Buffer, expected: Buffer): void {
  if (timingSafeEqual(given, expected)) return;
  throw new BrokerError('access-refused', "the two do not have the same 'secret'");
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

async function exchangeChallenges(stream: Duplex): Promise<[own: Buffer, other: Buffer]> {
  const own = randomBytes(NONCE);
  stream.write(Buffer.concat([GREETING, own]));
  if ((await read(stream, GREETING.length)).equals(GREETING))
    return [own, await read(stream, NONCE)];
  throw new Error('the other side does not speak this version of the cluster protocol');
}

/** Runs a handshake, and hangs up if it fails or is slow. */
async function guarded<T>(stream: Duplex, timeout: number, work: () => Promise<T>): Promise<T> {
  const timer = setTimeout(() => stream.destroy(new Error('the handshake timed out')), timeout);
  try {
    return await work();
  } catch (error) {
    stream.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

export function introduce(
  stream: Duplex,
  secret: string,
  hello: Hello,
  timeout: number,
): Promise<void> {
  return guarded(stream, timeout, async () => {
    const [own, other] = await exchangeChallenges(stream);
    const text = Buffer.from(JSON.stringify(hello));
    const length = Buffer.alloc(2);
    length.writeUInt16BE(text.length);
    stream.write(Buffer.concat([proofOf(secret, 'caller', own, other, text), length, text]));
    assertProof(await read(stream, PROOF), proofOf(secret, 'called', own, other, text));
  });
}

export function receive(stream: Duplex, secret: string, timeout: number): Promise<Hello> {
  return guarded(stream, timeout, async () => {
    const [own, other] = await exchangeChallenges(stream);
    const head = await read(stream, PROOF + 2);
    const text = await read(stream, head.readUInt16BE(PROOF));
    const expected = proofOf(secret, 'caller', other, own, text);
    // A caller with another secret gets noise for a proof, from which it learns just that.
    if (!timingSafeEqual(head.subarray(0, PROOF), expected)) stream.write(randomBytes(PROOF));
    assertProof(head.subarray(0, PROOF), expected);
    stream.write(proofOf(secret, 'called', other, own, text));
    return JSON.parse(text.toString());
  });
}
