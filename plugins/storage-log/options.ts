import * as z from 'zod';

export const storageOptions = z.strictObject({
  /** The size in bytes at which a segment is sealed, and the next one begun. */
  segmentSize: z
    .int()
    .min(1024)
    .max(2 ** 30)
    .default(16 * 2 ** 20),
  /** How many milliseconds a change may stay unsynced when no confirm waits for it. */
  syncInterval: z.int().min(1).max(60_000).default(200),
  /** How many milliseconds lie between two searches for space to give back. */
  reclaimInterval: z.int().min(1).max(3_600_000).default(1000),
  /** Starts even though a file is missing, or part of the topology is lost. */
  salvage: z.boolean().default(false),
});

export type StorageOptions = z.infer<typeof storageOptions>;
