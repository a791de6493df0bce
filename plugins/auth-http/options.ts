import * as z from 'zod';

const address = z.url({ protocol: /^https?$/, error: 'expected an http or https URL' });

export const options = z.strictObject({
  userPath: address,
  vhostPath: address,
  resourcePath: address,
  /** Without it, a user who may use a topic exchange may use any routing key. */
  topicPath: address.optional(),
  method: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['get', 'post']))
    .default('post'),
  /** How long the server may take to answer, in milliseconds. */
  timeout: z.int().min(1).max(600_000).default(5000),
  /** How long an `allow` is remembered, in milliseconds, and how many are. */
  cacheTtl: z.int().nonnegative().default(15_000),
  cacheSize: z.int().min(1).max(1_000_000).default(100_000),
});

export type Options = z.output<typeof options>;
