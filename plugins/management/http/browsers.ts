import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import type { FastifyInstance } from 'fastify';
import { HttpError } from './errors.js';

export const protections = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; " +
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-store',
};

const preflight = {
  'access-control-allow-methods': 'GET, HEAD, PUT, POST, DELETE',
  'access-control-allow-headers': 'authorization, content-type, x-reason, x-requested-with',
  'access-control-max-age': '1800',
};

/** Sets the headers that confine a page, and answers the sites that the config trusts. */
export function guardBrowsers(
  app: FastifyInstance,
  trusted: readonly string[],
  hsts?: string,
): void {
  app.addHook('onRequest', async ({ method, headers: { origin } }, reply) => {
    reply.headers(protections);
    if (hsts) reply.header('strict-transport-security', hsts);
    if (origin === undefined || !trusted.includes(origin)) return undefined;
    reply.headers({ 'access-control-allow-origin': origin, vary: 'origin' });
    return method === 'OPTIONS' ? reply.code(204).headers(preflight).send() : undefined;
  });
}

/** A browser adds the password that it remembers to requests that any other site makes. */
export function assertOwnSite(headers: IncomingHttpHeaders, trusted: readonly string[]): void {
  const { origin, host, 'sec-fetch-site': site } = headers;
  if (origin !== undefined && trusted.includes(origin)) return;
  // The browser's own verdict comes first, as it stays right behind a proxy that changes Host.
  const own = site
    ? site === 'same-origin' || site === 'none'
    : origin === undefined || URL.parse(origin)?.host === host?.toLowerCase();
  if (own) return;
  throw new HttpError(403, 'forbidden', "a request from another site needs it in 'corsOrigins'");
}

/**
 * Whether the client has asked for this machine by a name that nobody else controls. Any site can
 * point its own name at 127.0.0.1, and its pages would then log in as `guest` from loopback.
 */
export function namesThisMachine({ host = 'localhost' }: IncomingHttpHeaders): boolean {
  const name = URL.parse(`http://${host}`)?.hostname ?? '';
  const address = isIP(name.replace(/^\[(.*)\]$/, '$1')) !== 0;
  return address || /(^|\.)localhost$/.test(name) || name === hostname().toLowerCase();
}

/** Whether a proxy has passed the request on. Then the socket's address is not the client's. */
export function isForwarded(headers: IncomingHttpHeaders): boolean {
  return 'forwarded' in headers || 'x-forwarded-for' in headers || 'x-real-ip' in headers;
}
