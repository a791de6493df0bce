import * as z from 'zod';

export const storageOptions = z.strictObject({
  segmentSize: z
    .int()
    .min(1024)
    .max(2 ** 30)
    .default(16 * 2 ** 20)
    .describe('The bytes at which a segment is sealed, and the next one begun.'),
  syncInterval: z
    .int()
    .min(1)
    .max(60_000)
    .default(200)
    .describe('The milliseconds that a change stays unsynced if no confirm waits.'),
  reclaimInterval: z
    .int()
    .min(1)
    .max(3_600_000)
    .default(1000)
    .describe('The milliseconds between two searches for disk space to reclaim.'),
  cachedBacklog: z
    .int()
    .nonnegative()
    .default(256 * 2 ** 20)
    .describe('The bytes of an unread backlog that are written through the page cache.'),
  salvage: z.boolean().default(false).describe('Starts with what is left when data is lost.'),
});

export type StorageOptions = z.infer<typeof storageOptions>;
