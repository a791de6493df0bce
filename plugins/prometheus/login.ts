import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import type { AccessControl, Peer } from 'warrenmq';

/** False behind a proxy, and for DNS rebinding: a site that points its name at 127.0.0.1. */
function isLocal(headers: IncomingHttpHeaders): boolean {
  if (['forwarded', 'x-forwarded-for', 'x-real-ip'].some((name) => name in headers)) return false;
  const host = URL.parse(`http://${headers.host ?? 'localhost'}`)?.hostname ?? '';
  return host === 'localhost' || isIP(host.replace(/^\[(.*)\]$/, '$1')) !== 0;
}

/** Whether a request has the password of a user who may monitor the broker. */
export async function isMonitor(
  headers: IncomingHttpHeaders,
  peer: Peer,
  access: AccessControl,
): Promise<boolean> {
  const token = /^basic +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
  const [, username, password] =
    /^([^:]*):(.*)$/s.exec(Buffer.from(token, 'base64').toString()) ?? [];
  if (username === undefined || password === undefined) return false;
  const user = await access
    .authenticate({ username, password }, { ...peer, loopback: peer.loopback && isLocal(headers) })
    .catch(() => undefined);
  return user?.tags.some((tag) => tag === 'monitoring' || tag === 'administrator') ?? false;
}
