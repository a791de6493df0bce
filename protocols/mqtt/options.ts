import { anonymousOption, listenerOptions } from 'warrenmq';
import * as z from 'zod';

/** A session expiry interval of this many seconds never ends. */
export const NEVER = 0xffffffff;

const seconds = z.int().min(0).max(NEVER);

export const options = z.strictObject({
  ...listenerOptions,
  vhost: z.string().min(1).default('/'),
  exchange: z.string().min(1).max(255).default('amq.topic'),
  anonymous: anonymousOption,
  certificateLogin: z.literal([false, 'common-name', 'distinguished-name']).default(false),
  disconnectOnUnauthorized: z.boolean().default(true),
  prefetch: z.int().min(1).max(0xffff).default(128),
  maxSessionExpiry: z.union([seconds, z.literal('never').transform(() => NEVER)]).default(86_400),
  topicAliasMaximum: z.int().min(0).max(0xffff).default(16),
  qos0Backlog: z
    .int()
    .min(0)
    .default(16 * 1024 * 1024),
  stallTimeout: z.number().positive().default(30),
});

export type Options = z.output<typeof options>;
