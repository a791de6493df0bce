import { extname } from 'node:path';
import type { FastifyInstance } from 'fastify';

const MEDIA_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
};

const FILES = {
  '/': 'index.html',
  '/index.html': 'index.html',
  '/console.js': 'console.js',
  '/console.css': 'console.css',
  '/icon.svg': 'icon.svg',
};

/** Serves the web console. Its files hold no secret, and are loaded when first asked for. */
export function serveConsole(app: FastifyInstance): void {
  for (const [path, file] of Object.entries(FILES)) {
    app.get(path, async (_, reply) => {
      const { default: assets } = await import('./console/assets.js');
      return reply.type(`${MEDIA_TYPES[extname(file)]}; charset=utf-8`).send(assets[file]);
    });
  }
}
