import * as z from 'zod';

const port = z.int().min(0).max(65535);
const path = z.string().min(1);

/** The options of every plugin that listens, as a zod shape to spread into its own. */
export const listenerOptions = {
  port: z.union([port, z.literal(false)], 'expected a port from 0 to 65535, or false').optional(),
  host: z.string().min(1).optional(),
  tls: z
    .strictObject({
      port: port.optional(),
      host: z.string().min(1).optional(),
      cert: path,
      key: path,
      ca: path.optional(),
      passphrase: z.string().optional(),
      clientCertificates: z.enum(['none', 'optional', 'valid-or-none', 'required']).optional(),
      depth: z.int().min(0).max(255).optional(),
      versions: z
        .array(z.enum(['TLSv1.2', 'TLSv1.3']))
        .min(1)
        .optional(),
      ciphers: z.array(z.string().min(1)).min(1).optional(),
    })
    .refine((tls) => tls.ca !== undefined || (tls.clientCertificates ?? 'none') === 'none', {
      path: ['ca'],
      message: 'client certificates can only be checked against a CA',
    })
    .optional(),
  tcp: z
    .strictObject({
      noDelay: z.boolean().optional(),
      keepAlive: z.boolean().optional(),
      backlog: z.int().min(1).optional(),
      maxConnections: z.int().min(1).optional(),
    })
    .optional(),
};

/** The zod schema of who a client without credentials is, and from where. `false` lets none in. */
export const anonymousOption = z
  .union([
    z.literal(false),
    z.strictObject({
      username: z.string().default('guest'),
      password: z.string().default('guest'),
      from: z.enum(['loopback', 'anywhere']).default('loopback'),
    }),
  ])
  .prefault({});
