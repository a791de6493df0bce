import { listenerOptions } from 'warrenmq';
import * as z from 'zod';

export const options = z.strictObject({
  ...listenerOptions,
  port: z.int().min(0).max(65535).optional(),
  /** What the nodes prove to each other that they know. */
  secret: z.string().min(1),
  /** Where the other nodes reach this one, if that is not where it listens. */
  advertise: z
    .strictObject({
      host: z.string().min(1).optional(),
      port: z.int().min(1).max(65535).optional(),
    })
    .default({}),
  /** How long a node may be silent before the others take over from it, in milliseconds. */
  lease: z.int().min(1000).default(5000),
  /** The logs that durable queues are spread over. The highest setting of any node wins. */
  shards: z.int().min(1).max(1024).default(12),
});

export type Options = z.infer<typeof options>;

/** Every periodic task runs this often in a lease. */
export const TICKS_PER_LEASE = 10;

/** For how many leases a client's request waits for a queue that has no holder. */
export const REQUEST_TIMEOUT_LEASES = 3;
