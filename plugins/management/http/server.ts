import type { Duplex } from 'node:stream';
import { type FastifyInstance, type FastifyRequest, fastify } from 'fastify';
import type { Peer, PluginContext } from 'warrenmq';
import type { Options } from '../options.js';
import { guardBrowsers, protections } from './browsers.js';
import { notFound, sendError } from './errors.js';

/** An HTTP server that owns no port: the host hands it streams, with or without TLS. */
export interface Server {
  readonly app: FastifyInstance;
  /** Ends the adding of routes. */
  open(): Promise<void>;
  accept(stream: Duplex, peer: Peer): void;
  peerOf(request: FastifyRequest): Peer;
}

const SMALL_BODY = 1024 * 1024;
const LONGEST_REQUEST = 120_000;

export function createServer(ctx: PluginContext, options: Options): Server {
  const { handshakeTimeout } = ctx.node.limits;
  const peers = new WeakMap<Duplex, Peer>();
  const app = fastify({
    bodyLimit: Math.min(SMALL_BODY, options.maxBodySize),
    requestTimeout: LONGEST_REQUEST,
    http: {
      headersTimeout: Math.min(handshakeTimeout, LONGEST_REQUEST),
      connectionsCheckingInterval: 1000,
    },
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 4096 },
    frameworkErrors: (error, _, reply) =>
      void sendError(error, reply.headers(protections), ctx.log),
  });
  // Scripts send JSON under any content type, so each route decodes the bytes itself.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_, body, done) => done(null, body));
  app.setErrorHandler((error, _, reply) => sendError(error, reply, ctx.log));
  app.setNotFoundHandler((_, reply) => sendError(notFound(), reply, ctx.log));
  guardBrowsers(app, options.corsOrigins, options.hsts);

  return {
    app,
    async open() {
      await app.ready();
      // Node enforces the time limits of a server only once it has seen this event.
      app.server.emit('listening');
      ctx.defer(() => app.server.close());
    },
    accept(stream, peer) {
      peers.set(stream, peer);
      app.server.emit('connection', stream);
    },
    peerOf: (request) => peers.get(request.socket)!,
  };
}
