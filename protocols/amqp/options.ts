import { anonymousOption, listenerOptions } from 'warrenmq';
import * as z from 'zod';

/** The lowest `frame_max` that the specification allows. */
export const FRAME_MIN = 4096;

const MECHANISMS = ['PLAIN', 'AMQPLAIN', 'EXTERNAL', 'ANONYMOUS'] as const;

export const options = z.strictObject({
  ...listenerOptions,
  heartbeat: z.int().min(0).max(65535).default(60),
  channelMax: z.int().min(1).max(65535).default(2047),
  frameMax: z
    .int()
    .min(FRAME_MIN)
    .max(16 * 1024 * 1024)
    .default(131072),
  tableNesting: z.int().min(2).max(1000).default(512),
  /** The bytes of large messages that one connection may have begun and not finished. */
  unfinishedBytes: z
    .int()
    .min(1)
    .default(1024 ** 3),
  /** The SASL mechanisms that may be offered, in order. */
  mechanisms: z
    .array(z.enum(MECHANISMS))
    .min(1)
    .default([...MECHANISMS]),
  /** The user for the mechanism ANONYMOUS. With `false`, that mechanism is not offered. */
  anonymous: anonymousOption,
  certificateLogin: z.enum(['distinguished-name', 'common-name']).default('distinguished-name'),
  serverProperties: z.record(z.string(), z.string()).default({}),
});

export type Options = z.output<typeof options>;
