import * as z from 'zod';

const fits = (text: string): boolean => Buffer.byteLength(text) <= 255;

export const shortText = z.string().refine(fits, 'longer than 255 bytes');
export const nameSchema = shortText.min(1, 'cannot be empty');

const integer = z.union([z.int(), z.bigint()], 'expected an integer');

const tagsSchema = z.union(
  [z.array(z.string()), z.string().transform((text) => text.split(','))],
  'expected a list, or text with commas',
);

export const metadataSchema = z.object({
  description: z.string().nullish(),
  tags: tagsSchema.transform((tags) => tags.map((tag) => tag.trim()).filter(Boolean)).nullish(),
  default_queue_type: z.string().nullish(),
  protected_from_deletion: z.boolean().nullish(),
  tracing: z.boolean().nullish(),
});

export const policySchema = z.object({
  pattern: z.string(),
  definition: z.record(z.string(), z.unknown(), 'expected an object'),
  priority: integer.default(0),
  'apply-to': z
    .enum(['all', 'exchanges', 'queues', 'classic_queues', 'quorum_queues', 'streams'])
    .default('all'),
  legacy: z.boolean().optional(),
});

export const limitsSchema = z.strictObject({
  'max-connections': integer.optional(),
  'max-queues': integer.optional(),
});

export type PolicyValue = z.output<typeof policySchema>;
