import { readFileSync } from 'node:fs';
import http, { type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import { resolve } from 'node:path';
import { checkServerIdentity } from 'node:tls';
import { BrokerError, intermediatesOf } from 'warrenmq';
import { isSafeUrl, type ProviderOptions } from './options.js';

export type Document = Readonly<Record<string, unknown>>;

const MAX_RESPONSE_LENGTH = 1024 * 1024;

/** Asks a provider for JSON. It follows no redirect, and keeps no connection. */
export class ProviderClient {
  private readonly agents: { readonly http: http.Agent; readonly https: https.Agent };

  constructor(
    { ca, verify = true, depth = Infinity }: NonNullable<ProviderOptions['tls']>,
    directory: string,
    private readonly timeoutMs: number,
  ) {
    const secure = new https.Agent({
      ca: ca && readFileSync(resolve(directory, ca)),
      rejectUnauthorized: verify,
      checkServerIdentity: (host, certificate) =>
        intermediatesOf(certificate) > depth
          ? new Error(`its certificate has more than ${depth} intermediates`)
          : checkServerIdentity(host, certificate),
    });
    this.agents = { http: new http.Agent(), https: secure };
  }

  /** A GET or, with a form, a POST. */
  async request(
    address: string,
    form?: URLSearchParams,
    headers: OutgoingHttpHeaders = {},
  ): Promise<Document> {
    const url = new URL(address);
    const signal = AbortSignal.timeout(this.timeoutMs);
    // The rest of the address may hold a secret.
    const shown = `${url.protocol}//${url.host}${url.pathname}`;
    const [status, document] = await this.send(url, form, headers, signal)
      .then(async (response) => [response.statusCode, await documentOf(response)] as const)
      .catch(({ message, code }: NodeJS.ErrnoException) => {
        const cause = signal.aborted ? `no answer in ${this.timeoutMs} ms` : message || code;
        throw new BrokerError('unavailable', `${shown} has failed: ${cause}`);
      });
    if (status === 200 && document) return document;
    // An error's description may quote what was sent, so only its code is shown.
    const code = /^[a-z_]{1,64}$/.exec(`${document?.error ?? ''}`)?.[0];
    if (form && code && status! < 500) {
      throw new BrokerError('access-refused', `the provider has refused: ${code}`);
    }
    const cause = status === 200 ? 'is no JSON object' : `has the status ${status}`;
    throw new BrokerError('unavailable', `${shown} has failed: its answer ${cause}`);
  }

  close(): void {
    for (const agent of Object.values(this.agents)) agent.destroy();
  }

  private async send(
    url: URL,
    form: URLSearchParams | undefined,
    given: OutgoingHttpHeaders,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    if (!isSafeUrl(url.href)) throw new Error('it is not an https URL');
    const [{ request }, agent] =
      url.protocol === 'https:' ? [https, this.agents.https] : [http, this.agents.http];
    const headers = {
      ...given,
      accept: 'application/json',
      // Some firewalls in front of providers refuse a request without one.
      'user-agent': 'WarrenMQ',
      ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
    };
    return new Promise((resolve, reject) => {
      request(url, { method: form ? 'POST' : 'GET', headers, agent, signal }, resolve)
        .on('error', reject)
        .end(form?.toString());
    });
  }
}

async function documentOf(response: IncomingMessage): Promise<Document | undefined> {
  let text = '';
  for await (const piece of response.setEncoding('utf8')) {
    text += piece;
    if (text.length > MAX_RESPONSE_LENGTH) throw new Error('its answer is too long');
  }
  try {
    const value = JSON.parse(text.trim());
    return value?.constructor === Object ? value : undefined;
  } catch {
    return undefined;
  }
}
