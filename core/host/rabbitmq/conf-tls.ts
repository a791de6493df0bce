import { getCiphers } from 'node:tls';
import { mistake } from '../config/validation.js';
import type { Translation } from './translation.js';
import { choice, flag, integer, secret, text } from './values.js';

const verifies = choice({ verify_peer: true, verify_none: false });
const version = choice<string | undefined>({
  'tlsv1.3': 'TLSv1.3',
  'tlsv1.2': 'TLSv1.2',
  'tlsv1.1': undefined,
  tlsv1: undefined,
  sslv3: undefined,
});
const cipher = (name: string): string | undefined =>
  getCiphers().includes(text(name).toLowerCase()) ? name : undefined;

/** The items of a list that we have. Dropping one admits no client, but some must remain. */
function available(
  conf: Translation,
  prefix: string,
  read: (text: string) => string | undefined,
  reason: string,
): string[] | undefined {
  const settings = conf.list(prefix);
  const items = conf.supported(settings, read, reason);
  if (items.length > 0) return items;
  if (settings[0]) throw mistake(settings[0].place, `none of this list can be used: ${reason}`);
  return undefined;
}

function clientCertificates(conf: Translation, prefix: string): string {
  const key = `${prefix}.fail_if_no_peer_cert`;
  const required = conf.get(key, flag);
  if (conf.get(`${prefix}.verify`, verifies))
    return required === false ? 'valid-or-none' : 'required';
  if (!required) return 'none';
  throw mistake(conf.find(key)!.place, `it needs ${prefix}.verify = verify_peer`);
}

/** The TLS options under a prefix, such as `ssl_options` or `management.ssl`. */
export function tlsOptions(conf: Translation, prefix: string): object {
  const versions = (key: string): string[] | undefined =>
    available(conf, key, version, 'only TLS 1.2 and 1.3 are spoken');
  // An advanced.config can give these to Erlang's `ssl`, for every listener.
  const everywhere = versions('ssl.versions');
  const cert = conf.path(`${prefix}.certfile`);
  return {
    cert,
    // Without a keyfile, RabbitMQ looks for the key in the certificate's file.
    key: conf.path(`${prefix}.keyfile`) ?? cert,
    ca: conf.path(`${prefix}.cacertfile`),
    passphrase: conf.get(`${prefix}.password`, secret),
    clientCertificates: clientCertificates(conf, prefix),
    depth: conf.get(`${prefix}.depth`, integer),
    versions: versions(`${prefix}.versions`) ?? everywhere,
    ciphers: available(conf, `${prefix}.ciphers`, cipher, 'OpenSSL has no cipher of that name'),
  };
}
