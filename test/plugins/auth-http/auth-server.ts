import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export const PASSWORD = 'sé cret&+=%';

const rules = {
  user: ({ username, password }) => username === 'ada' && password === PASSWORD,
  vhost: ({ vhost }) => vhost === '/',
  resource: ({ name }) => !name.startsWith('secret'),
  topic: ({ routing_key }) => !routing_key.startsWith('secret'),
};

/** A server that speaks the protocol. `intercept` returns true for a request that it has taken. */
export async function startAuthServer() {
  const auth = { asked: [], intercept: undefined, options: {} };
  const server = createServer(async (request, response) => {
    const url = new URL(request.url, 'http://localhost');
    const isForm = request.headers['content-type'] === 'application/x-www-form-urlencoded';
    const form = isForm ? new URLSearchParams(await text(request)) : url.searchParams;
    const [kind, fields] = [url.pathname.slice(1), Object.fromEntries(form)];
    auth.asked.push([kind, fields]);
    if (auth.intercept?.(response, kind, fields)) return;
    const allow = kind === 'user' ? 'allow management monitoring' : 'allow';
    response.end(rules[kind](fields) ? allow : 'deny');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  for (const kind of Object.keys(rules)) {
    auth.options[`${kind}Path`] = `http://127.0.0.1:${server.address().port}/${kind}`;
  }
  return Object.assign(auth, { stop });
}
