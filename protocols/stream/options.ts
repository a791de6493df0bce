import { listenerOptions, saslOptions } from 'warrenmq';
import * as z from 'zod';

const host = z.string().min(1).optional();
const port = z.int().min(1).max(65535).optional();

export const options = z.strictObject({
  ...listenerOptions,
  advertisedHost: host.describe('The host that clients are told to dial for this node.'),
  advertisedPort: port.describe('The port that clients are told to dial for this node.'),
  advertisedTlsHost: host.describe('The same for clients with TLS. By default advertisedHost.'),
  advertisedTlsPort: port.describe('The port that clients with TLS are told to dial.'),
  heartbeat: z
    .int()
    .min(0)
    .max(65535)
    .default(60)
    .describe('The interval proposed to clients, in seconds.'),
  frameMax: z
    .int()
    .min(4096)
    .max(128 * 1024 * 1024)
    .default(1024 * 1024)
    .describe('The maximum size of a frame from a client, in bytes.'),
  ...saslOptions,
});

export type Options = z.output<typeof options>;
