import { listenerOptions } from 'warrenmq';
import * as z from 'zod';

const seconds = z.int().min(1);

export const options = z.strictObject({
  ...listenerOptions,
  /** For definitions, messages and commands. Any other request may have 1 MiB at most. */
  maxBodySize: z.int().min(1024).default(20_000_000),
  /** Other sites whose pages may call the API, such as `https://ops.example.com`. */
  corsOrigins: z
    .array(z.string().refine((text) => URL.parse(text)?.origin === text, 'expected an origin'))
    .default([]),
  /** The header Strict-Transport-Security, such as `max-age=31536000`. */
  hsts: z
    .string()
    .regex(/^[ -~]+$/, 'expected the value of a header')
    .optional(),
  /** How often counts are sampled, and how long the samples are kept. */
  samples: z
    .strictObject({
      interval: seconds.default(5),
      objects: seconds.default(60),
      totals: seconds.default(3600),
    })
    .prefault({}),
});

export type Options = z.output<typeof options>;
