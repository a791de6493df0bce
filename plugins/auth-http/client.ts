import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Options } from './options.js';

const MAX_RESPONSE_LENGTH = 64 * 1024;
/** A burst of logins must not take the file descriptors that the storage needs. */
const MAX_SOCKETS = 32;

/** Sends requests to the auth server, one at a time on each connection. */
export class Client {
  private readonly agents = {
    http: new http.Agent({ keepAlive: true, maxSockets: MAX_SOCKETS }),
    https: new https.Agent({ keepAlive: true, maxSockets: MAX_SOCKETS }),
  };
  private closed = false;

  constructor(private readonly options: Options) {}

  /** The words after `allow`, or `undefined` for `deny`. Any other answer is an error. */
  async ask(address: string, form: string): Promise<string[] | undefined> {
    const { timeout } = this.options;
    const url = new URL(address);
    const signal = AbortSignal.timeout(timeout);
    try {
      const text = await textOf(await this.send(url, form, signal));
      const [decision, ...words] = text.trim().toLowerCase().split(/\s+/);
      if (decision === 'allow') return words;
      if (decision === 'deny') return undefined;
      throw new Error("its answer is neither 'allow' nor 'deny'");
    } catch (error) {
      const { message, code } = error as NodeJS.ErrnoException;
      const cause = signal.aborted ? `it has not answered in ${timeout} ms` : message || code;
      // The rest of the address may hold a secret.
      throw new Error(`the auth server ${url.origin}${url.pathname} has failed: ${cause}`);
    }
  }

  close(): void {
    this.closed = true;
    for (const agent of Object.values(this.agents)) agent.destroy();
  }

  private send(url: URL, form: string, signal: AbortSignal): Promise<IncomingMessage> {
    const { method } = this.options;
    const inQuery = method === 'get';
    const target = new URL(url);
    if (inQuery) target.search += url.search ? `&${form}` : form;
    const headers = inQuery ? {} : { 'content-type': 'application/x-www-form-urlencoded' };
    const [{ request }, agent] =
      url.protocol === 'https:' ? [https, this.agents.https] : [http, this.agents.http];
    return new Promise((resolve, reject) => {
      let answered = false;
      const sent = request(target, { method, headers, agent, signal }, (response) => {
        answered = true;
        resolve(response);
      });
      sent.on('error', (error: NodeJS.ErrnoException) => {
        // The server may close an idle connection just as it is used again.
        const stale = sent.reusedSocket && error.code === 'ECONNRESET';
        if (stale && !answered && !this.closed) resolve(this.send(url, form, signal));
        else reject(error);
      });
      sent.end(inQuery ? undefined : form);
    });
  }
}

async function textOf(response: IncomingMessage): Promise<string> {
  let text = '';
  for await (const piece of response.setEncoding('utf8')) {
    text += piece;
    if (text.length > MAX_RESPONSE_LENGTH) throw new Error('its answer is too long');
  }
  const { statusCode } = response;
  if (statusCode === 200 || statusCode === 201) return text;
  throw new Error(`its answer has the status ${statusCode}`);
}
