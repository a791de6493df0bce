import { anonymousOption, listenerOptions } from 'warrenmq';
import * as z from 'zod';

export const options = z.strictObject({
  ...listenerOptions,
  /** The vhost of a client that sends no `host` header. */
  vhost: z.string().default('/'),
  /** The exchange behind `/topic`. */
  exchange: z.string().min(1).default('amq.topic'),
  /** The user for clients without credentials, and their allowed origin. `false` refuses them. */
  anonymous: anonymousOption,
  /** Which name in its certificate is the user name of a client without credentials. */
  certificateLogin: z.literal([false, 'common-name', 'distinguished-name']).default(false),
});

export type Options = z.output<typeof options>;
