import { type Credentials, decodeTable, type Peer } from 'warrenmq';
import type { Options } from './options.js';

export function mechanismsFor(peer: Peer, { mechanisms, anonymous }: Options): string[] {
  return mechanisms.filter((mechanism) => {
    if (mechanism === 'EXTERNAL') return peer.certificate !== undefined;
    if (mechanism !== 'ANONYMOUS') return true;
    return anonymous && (peer.loopback || anonymous.from === 'anywhere');
  });
}

/** Who a client says it is, or `undefined` if its response makes no sense for the mechanism. */
export function credentialsOf(
  mechanism: string,
  response: Buffer,
  peer: Peer,
  options: Options,
): Credentials | undefined {
  if (mechanism === 'PLAIN') {
    const [, username, password, extra] = response.toString().split('\0', 4);
    if (username === undefined || password === undefined || extra !== undefined) return undefined;
    return { username, password };
  }
  if (mechanism === 'AMQPLAIN') {
    const { LOGIN: username, PASSWORD: password } = decodeTable(response);
    if (typeof username !== 'string' || typeof password !== 'string') return undefined;
    return { username, password };
  }
  if (mechanism === 'ANONYMOUS' && options.anonymous) {
    const { username, password } = options.anonymous;
    return { username, password };
  }
  const username = mechanism === 'EXTERNAL' && peer.certificateNames?.[options.certificateLogin];
  return username ? { username } : undefined;
}
