import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import tls, { type ConnectionOptions } from 'node:tls';
import { intermediatesOf } from 'warrenmq';
import type { Options } from './options.js';

/** Reads the files once, so that a bad one stops the start. */
export async function tlsOptionsOf(
  given: Options['tls'],
  configDirectory: string,
): Promise<ConnectionOptions> {
  const { passphrase, minVersion, maxVersion, servername, depth = Infinity } = given;
  const [ca, cert, key] = await Promise.all(
    [given.ca, given.cert, given.key ?? given.cert].map((path) =>
      path ? readFile(resolve(configDirectory, path)) : undefined,
    ),
  );
  return {
    secureContext: tls.createSecureContext({ ca, cert, key, passphrase, minVersion, maxVersion }),
    rejectUnauthorized: given.verify,
    ...(servername && { servername }),
    checkServerIdentity: (host, certificate) =>
      intermediatesOf(certificate) > depth
        ? new Error(`its chain has more than ${depth} intermediate certificates`)
        : tls.checkServerIdentity(host, certificate),
  };
}
