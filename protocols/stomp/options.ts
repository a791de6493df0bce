import { anonymousOption, listenerOptions } from 'warrenmq';
import * as z from 'zod';

export const options = z.strictObject({
  ...listenerOptions,
  /** The vhost of a client that sends no `host` header. */
  vhost: z.string().default('/'),
  /** The exchange behind `/topic`. */
  exchange: z.string().min(1).default('amq.topic'),
  /** Who a client with no credentials is, and where it may come from. `false` refuses it. */
  anonymous: anonymousOption,
  /** Which name in its certificate a client with no credentials goes by. */
  certificateLogin: z.literal([false, 'common-name', 'distinguished-name']).default(false),
});

export type Options = z.output<typeof options>;
