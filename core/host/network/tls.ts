import { constants, X509Certificate } from 'node:crypto';
import { unwatchFile, watchFile } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { ServerOpts } from 'node:net';
import { resolve } from 'node:path';
import {
  createSecureContext,
  createServer,
  getCiphers,
  type SecureContextOptions,
  type Server,
  type TLSSocket,
} from 'node:tls';
import { SerialQueue } from '../../collections/serial-queue.js';
import type { Logger, TlsOptions } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { intermediatesOf } from '../../toolkit/certificate-chain.js';
import type { Config } from '../config/config.js';

/** What a client may negotiate. OpenSSL would give a version with no listed cipher its own. */
function negotiable({ versions, ciphers, depth }: TlsOptions): SecureContextOptions {
  // A resumed session comes without its chain, whose length could then not be checked.
  const tickets = depth === undefined ? 0 : constants.SSL_OP_NO_TICKET;
  const secureOptions = constants.SSL_OP_NO_RENEGOTIATION | tickets;
  if (!versions && !ciphers) return { secureOptions };

  const names = ciphers?.map((name) => name.toUpperCase());
  const unknown = names?.find((name) => !getCiphers().includes(name.toLowerCase()));
  if (unknown) {
    const reason = `tls.ciphers: there is no cipher '${unknown}'; 'openssl ciphers' lists the names`;
    throw new BrokerError('invalid-config', reason);
  }
  const hasCipher = (version: string): boolean =>
    names?.some((name) => name.startsWith('TLS_') === (version === 'TLSv1.3')) ?? true;
  const spoken = (versions ?? (['TLSv1.2', 'TLSv1.3'] as const)).filter(hasCipher).sort();
  if (spoken.length === 0) {
    throw new BrokerError('invalid-config', `tls.ciphers: none is for ${versions?.join(' or ')}`);
  }
  return {
    secureOptions,
    minVersion: spoken[0],
    maxVersion: spoken.at(-1),
    ciphers: names?.join(':'),
  };
}

/** Why a client that Node has let through must be cut off, if it must. */
function refusalReason(
  socket: TLSSocket,
  { clientCertificates, depth }: TlsOptions,
): string | undefined {
  if (!socket.authorized) {
    const invalid = clientCertificates === 'valid-or-none' && socket.getPeerX509Certificate();
    return invalid ? String(socket.authorizationError) : undefined;
  }
  const tooLong = depth !== undefined && intermediatesOf(socket.getPeerCertificate(true)) > depth;
  return tooLong ? `its chain has more than ${depth} intermediate authorities` : undefined;
}

/** When the first certificate of a chain to expire does. */
function expiryOf(chain: Buffer): number {
  const blocks = String(chain).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  return Math.min(
    ...(blocks ?? [chain]).map((one) => Date.parse(new X509Certificate(one).validTo)),
  );
}

/** The certificate that a server uses. */
export interface ServerCertificate {
  readonly file: string;
  expires: number;
  /** Reads the files again. If they cannot be used, it logs why and changes nothing. */
  renew(): Promise<void>;
}

/** A TLS server that takes up renewed certificates by itself. */
export async function createTlsServer(
  options: TlsOptions,
  tcp: ServerOpts,
  config: Config,
  log: Logger,
): Promise<{ server: Server; certificate: ServerCertificate }> {
  const { cert, key, ca, passphrase, clientCertificates = 'none' } = options;
  const negotiation = negotiable(options);
  const files = [cert, key, ca].flatMap((path) => (path ? resolve(config.directory, path) : []));
  const load = async (): Promise<{ context: SecureContextOptions; expires: number }> => {
    try {
      const [cert, key, ca] = await Promise.all(files.map((file) => readFile(file)));
      const context = { ...negotiation, cert, key, ca, passphrase };
      createSecureContext(context);
      // Node takes a file with no certificate as a CA that has signed nothing.
      if (ca) new X509Certificate(ca);
      return { context, expires: expiryOf(cert!) };
    } catch (cause) {
      const reason = `TLS cannot use ${files.join(', ')}: ${BrokerError.from(cause).message}`;
      throw new BrokerError('invalid-config', reason, { cause });
    }
  };
  const first = await load();
  const server = createServer({
    ...tcp,
    ...first.context,
    requestCert: clientCertificates !== 'none',
    rejectUnauthorized: clientCertificates === 'required',
    handshakeTimeout: config.limits.handshakeTimeout,
  });
  server.on('secureConnection', (socket) => {
    const reason = refusalReason(socket, options);
    if (reason === undefined) return;
    log.debug({ peer: socket.remoteAddress }, `a client's certificate is refused: ${reason}`);
    socket.destroy();
  });
  server.on('tlsClientError', (error, socket) => {
    log.debug({ peer: socket.remoteAddress }, `a TLS handshake failed: ${error.message}`);
    socket.destroy();
  });

  const reload = async (): Promise<void> => {
    try {
      const { context, expires } = await load();
      server.setSecureContext(context);
      certificate.expires = expires;
      log.info({ cert: files[0] }, 'loaded a renewed certificate');
    } catch (error) {
      log.warn(`${BrokerError.from(error).message}; the earlier certificate stays in use`);
    }
  };
  // In turns, or a slow read of the earlier files could undo a renewal.
  const renewals = new SerialQueue();
  const renew = (): Promise<void> => renewals.run(reload);
  const certificate: ServerCertificate = { file: files[0]!, expires: first.expires, renew };
  // Polling follows a path across the renames and link swaps by which renewals are installed.
  for (const file of files) watchFile(file, { interval: 500, persistent: false }, renew);
  server.on('close', () => {
    for (const file of files) unwatchFile(file, renew);
  });
  return { server, certificate };
}
