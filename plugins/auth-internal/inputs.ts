import * as z from 'zod';
import { pattern } from './options.js';
import { algorithms } from './passwords.js';

// What operators send, in the form of RabbitMQ's HTTP API and definitions files.

export const HASHING_PREFIX = 'rabbit_password_hashing_';

export const userName = z.string().min(1, 'cannot be empty').max(255);

const limit = z.union([z.int(), z.bigint()], 'expected an integer').optional();

export const limitsInput = z.strictObject({
  'max-connections': limit,
  'max-channels': limit,
});

const tags = z
  .union(
    [z.array(z.string()), z.string().transform((text) => text.split(','))],
    'expected a list, or text with commas',
  )
  .transform((list) => [...new Set(list.map((tag) => tag.trim()).filter(Boolean))]);

export const userInput = z.object({
  password: z.string().nullish(),
  // The `base64` command breaks its lines, and ends the last.
  password_hash: z
    .string()
    .transform((hash) => hash.replace(/\s/g, ''))
    .pipe(z.base64())
    .nullish(),
  hashing_algorithm: z
    .string()
    .transform((name) => name.toLowerCase().replace(HASHING_PREFIX, ''))
    .pipe(z.enum(algorithms, `expected ${HASHING_PREFIX}sha256, or the same with sha512 or md5`))
    .nullish(),
  tags: tags.nullish(),
  /** What RabbitMQ had before tags. It counts only without them. */
  administrator: z.union([z.boolean(), z.stringbool()], 'expected true or false').nullish(),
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
