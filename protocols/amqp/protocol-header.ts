export const PROTOCOL_HEADER = Buffer.from('AMQP\x00\x00\x09\x01', 'latin1');

/** Old clients announce 0-9 or 0-8, and go on to speak 0-9-1. */
const accepted = new Set(['00000901', '01010009', '01010800', '01010901']);

/** Why the first eight bytes of a connection cannot be served, or `undefined` if they can. */
export function refusalOf(header: Buffer): string | undefined {
  if (header[0] === 0x16) return 'the client speaks TLS, and this port does not';
  if (header.toString('latin1', 0, 4) !== 'AMQP') return 'the client does not speak AMQP';
  const version = header.toString('hex', 4);
  if (accepted.has(version)) return undefined;
  return version.endsWith('010000')
    ? 'AMQP 1.0 is not supported; use a client for AMQP 0-9-1'
    : `the AMQP version ${[...header.subarray(4)].join('.')} is not supported`;
}
