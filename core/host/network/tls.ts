import { X509Certificate } from 'node:crypto';
import { unwatchFile, watchFile } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { ServerOpts } from 'node:net';
import { resolve } from 'node:path';
import {
  createSecureContext,
  createServer,
  type SecureContextOptions,
  type Server,
} from 'node:tls';
import type { TlsOptions } from '../../contracts/protocol.js';
import type { Logger } from '../../contracts/services.js';
import { BrokerError } from '../../model/errors.js';
import type { Config } from '../config/config.js';

/** A TLS server that takes up renewed certificates by itself. */
export async function createTlsServer(
  { cert, key, ca, passphrase, clientCertificates = 'none' }: TlsOptions,
  tcp: ServerOpts,
  config: Config,
  log: Logger,
): Promise<Server> {
  const files = [cert, key, ca].flatMap((path) => (path ? resolve(config.directory, path) : []));
  const load = async (): Promise<SecureContextOptions> => {
    try {
      const [cert, key, ca] = await Promise.all(files.map((file) => readFile(file)));
      const context = { cert, key, ca, passphrase };
      createSecureContext(context);
      // Node takes a file with no certificate as a CA that has signed nothing.
      if (ca) new X509Certificate(ca);
      return context;
    } catch (cause) {
      const reason = `TLS cannot use ${files.join(', ')}: ${BrokerError.from(cause).message}`;
      throw new BrokerError('invalid-config', reason, { cause });
    }
  };
  const server = createServer({
    ...tcp,
    ...(await load()),
    requestCert: clientCertificates !== 'none',
    rejectUnauthorized: clientCertificates === 'required',
    handshakeTimeout: config.limits.handshakeTimeout,
  });
  server.on('tlsClientError', (error, socket) => {
    log.debug({ peer: socket.remoteAddress }, `a TLS handshake failed: ${error.message}`);
    socket.destroy();
  });

  const renew = async (): Promise<void> => {
    try {
      server.setSecureContext(await load());
      log.info({ cert: files[0] }, 'loaded a renewed certificate');
    } catch (error) {
      log.warn(`${BrokerError.from(error).message}; the earlier certificate stays in use`);
    }
  };
  // Polling follows a path across the renames and link swaps by which renewals are installed.
  for (const file of files) watchFile(file, { interval: 500, persistent: false }, renew);
  return server.on('close', () => {
    for (const file of files) unwatchFile(file, renew);
  });
}
