import * as z from 'zod';

const port = z.int().min(0).max(65535);
const path = z.string().min(1);

/** The options of every plugin that listens, as a zod shape to spread into its own. */
export const listenerOptions = {
  port: z
    .union([port, z.literal(false)], 'expected a port from 0 to 65535, or false')
    .optional()
    .describe('The port without TLS; 0 takes a free one, and false opens none.'),
  host: z
    .string()
    .min(1)
    .optional()
    .describe("The address to bind to. The default is the config's host."),
  tls: z
    .strictObject({
      port: port.optional().describe('The port with TLS.'),
      host: z.string().min(1).optional().describe('The address to bind it to.'),
      cert: path.describe('The PEM file of the certificate chain.'),
      key: path.describe('The PEM file of the private key.'),
      ca: path.optional().describe('The PEM file of the CAs that sign client certificates.'),
      passphrase: z.string().optional().describe('The passphrase of the key.'),
      clientCertificates: z
        .enum(['none', 'optional', 'valid-or-none', 'required'])
        .optional()
        .describe('Whether clients must show a certificate.'),
      depth: z
        .int()
        .min(0)
        .max(255)
        .optional()
        .describe("The most intermediate certificates in a client's chain."),
      versions: z
        .array(z.enum(['TLSv1.2', 'TLSv1.3']))
        .min(1)
        .optional()
        .describe('The TLS versions to accept.'),
      ciphers: z
        .array(z.string().min(1))
        .min(1)
        .optional()
        .describe("The ciphers to accept, by OpenSSL's names."),
    })
    .refine((tls) => tls.ca !== undefined || (tls.clientCertificates ?? 'none') === 'none', {
      path: ['ca'],
      message: 'client certificates can only be checked against a CA',
    })
    .optional()
    .describe('Adds a listener with TLS.'),
  moreListeners: z
    .array(
      z.strictObject({
        port: port.describe('The port; 0 takes a free one.'),
        host: z
          .string()
          .min(1)
          .optional()
          .describe("The address. The default is the plugin's host."),
        tls: z.boolean().optional().describe("Whether it speaks TLS, as the option 'tls' says."),
      }),
    )
    .optional()
    .describe('Further addresses to listen on.'),
  proxyProtocol: z
    .boolean()
    .optional()
    .describe('Whether every connection begins with a PROXY header, of version 1 or 2.'),
  tcp: z
    .strictObject({
      noDelay: z.boolean().optional().describe("Turns off Nagle's algorithm."),
      keepAlive: z.boolean().optional().describe('Sends TCP keep-alive probes.'),
      backlog: z.int().min(1).optional().describe('How many connections may wait to be accepted.'),
      maxConnections: z
        .int()
        .min(1)
        .optional()
        .describe('The most sockets that each listener holds.'),
    })
    .optional()
    .describe('Options of the sockets.'),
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
  .prefault({})
  .describe('Who a client without credentials is, and from where; false lets none in.');

const MECHANISMS = ['PLAIN', 'AMQPLAIN', 'EXTERNAL', 'ANONYMOUS'] as const;

/** The options of a protocol that logs clients in with SASL, as a zod shape. */
export const saslOptions = {
  mechanisms: z
    .array(z.enum(MECHANISMS))
    .min(1)
    .default([...MECHANISMS])
    .describe('The SASL mechanisms that may be offered, in order.'),
  /** The user for the mechanism ANONYMOUS. With `false`, that mechanism is not offered. */
  anonymous: anonymousOption,
  certificateLogin: z
    .enum(['distinguished-name', 'common-name'])
    .default('distinguished-name')
    .describe('Which name of a client certificate logs in with the mechanism EXTERNAL.'),
};
