import { generateKeyPairSync, randomBytes, sign } from 'node:crypto';
import { join } from 'node:path';
import { writeFiles } from './plugins.js';

// Node can sign but cannot issue, so this writes the few DER structures of X.509 itself.

function der(tag, ...parts) {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const size = content.length;
  if (size < 128) return Buffer.concat([Buffer.of(tag, size), content]);
  const length = size < 256 ? Buffer.of(0x81, size) : Buffer.of(0x82, size >> 8, size & 0xff);
  return Buffer.concat([Buffer.of(tag), length, content]);
}

const sequence = (...parts) => der(0x30, ...parts);
const oid = (hex) => der(0x06, Buffer.from(hex, 'hex'));
const time = (at) => der(0x17, `${new Date(at).toISOString().replace(/\D/g, '').slice(2, 14)}Z`);
const extension = (id, value) => sequence(oid(id), der(0x04, value));

const DAY = 86_400_000;
const ECDSA_WITH_SHA256 = sequence(oid('2a8648ce3d040302'));
const ATTRIBUTES = { O: '55040a', CN: '550403' };
const IS_AUTHORITY = extension('551d13', sequence(der(0x01, [0xff])));
const IS_LOOPBACK = extension('551d11', sequence(der(0x87, [127, 0, 0, 1])));

/** A certificate for a subject such as `{ CN: 'ann' }`. With no issuer, it is an authority's. */
export function issue(subject, issuer, isAuthority = !issuer) {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const attribute = ([type, value]) => der(0x31, sequence(oid(ATTRIBUTES[type]), der(0x0c, value)));
  const name = sequence(...Object.entries(subject).map(attribute));
  const key = privateKey.export({ type: 'pkcs8', format: 'pem' });
  const signed = sequence(
    der(0xa0, der(0x02, [2])),
    der(0x02, [1], randomBytes(8)),
    ECDSA_WITH_SHA256,
    issuer?.name ?? name,
    sequence(time(Date.now() - DAY), time(Date.now() + DAY)),
    name,
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(isAuthority ? IS_AUTHORITY : IS_LOOPBACK)),
  );
  const signature = der(0x03, [0], sign('sha256', signed, issuer?.key ?? key));
  const lines = sequence(signed, ECDSA_WITH_SHA256, signature)
    .toString('base64')
    .match(/.{1,64}/g);
  const cert = `-----BEGIN CERTIFICATE-----\n${lines.join('\n')}\n-----END CERTIFICATE-----\n`;
  return { name, cert, key };
}

/** The `tls` options of a listener whose certificate this authority has signed. */
export function serverFiles(authority) {
  const { cert, key } = issue({ CN: 'broker' }, authority);
  const folder = writeFiles({ ca: authority.cert, cert, key });
  return { ca: join(folder, 'ca'), cert: join(folder, 'cert'), key: join(folder, 'key') };
}
