import * as z from 'zod';
import { pattern } from './options.js';
import { type Algorithm, algorithms } from './passwords.js';

// What operators send, in the form of RabbitMQ's HTTP API and definitions files.

export const HASHING_PREFIX = 'rabbit_password_hashing_';

export const userName = z.string().min(1, 'cannot be empty').max(255);

export const limitsInput = z.strictObject({
  'max-connections': z.int().optional(),
  'max-channels': z.int().optional(),
});

const tags = z
  .union(
    [z.array(z.string()), z.string().transform((text) => text.split(','))],
    'expected a list, or text with commas',
  )
  .transform((list) => [...new Set(list.map((tag) => tag.trim()).filter(Boolean))]);

export const userInput = z.object({
  password: z.string().nullish(),
  password_hash: z.base64().nullish(),
  hashing_algorithm: z
    .enum(algorithms.map((name) => HASHING_PREFIX + name))
    .transform((name) => name.slice(HASHING_PREFIX.length) as Algorithm)
    .nullish(),
  tags: tags.nullish(),
  // Erlang cannot tell an empty map from an empty list, so some releases write `[]`.
  limits: z.preprocess(
    (value) => (Array.isArray(value) && value.length === 0 ? {} : value),
    limitsInput.nullish(),
  ),
});

export const permissionsInput = z.object({ configure: pattern, write: pattern, read: pattern });
export const topicPermissionsInput = z.object({
  exchange: z.string().max(255),
  write: pattern,
  read: pattern,
});

export type UserInput = z.output<typeof userInput>;
