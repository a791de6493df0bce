import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { prometheusContentType } from 'prom-client';
import type { PluginContext } from 'warrenmq';

/** The text of each path. */
type Pages = Readonly<Record<`/${string}`, (query: URLSearchParams) => Promise<string>>>;

const compress = promisify(gzip);

/** An HTTP server that owns no port: the host hands it streams, with or without TLS. */
export function openServer(ctx: PluginContext, pages: Pages): Server {
  const { handshakeTimeout } = ctx.node.limits;
  const limits = { requestTimeout: handshakeTimeout, connectionsCheckingInterval: 1000 };
  const server = createServer(limits, (request, response) => {
    serve(pages, request, response).catch((err) => {
      ctx.log.error({ err }, 'a scrape failed');
      response.writeHead(500).end();
    });
  });
  // Node enforces the time limits of a server only once it has seen this event.
  server.emit('listening');
  ctx.defer(() => server.close());
  return server;
}

async function serve(
  pages: Pages,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<unknown> {
  const url = URL.parse(request.url ?? '', 'http://localhost');
  const page = url && pages[url.pathname.replace(/(.)\/$/, '$1') as `/${string}`];
  if (!page) return response.writeHead(404).end(`The paths are ${Object.keys(pages).join(', ')}\n`);
  if (request.method !== 'GET' && request.method !== 'HEAD') {
    return response.writeHead(405, { allow: 'GET, HEAD' }).end();
  }
  const text = await page(url.searchParams);
  const zipped = request.headers['accept-encoding']?.includes('gzip');
  const body = zipped ? await compress(text) : text;
  response.writeHead(200, {
    'content-type': prometheusContentType,
    'x-content-type-options': 'nosniff',
    vary: 'accept-encoding',
    ...(zipped && { 'content-encoding': 'gzip' }),
  });
  return response.end(body);
}
