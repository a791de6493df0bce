import { listenerOptions, saslOptions } from 'warrenmq';
import * as z from 'zod';

/** The lowest `frame_max` that the specification allows. */
export const FRAME_MIN = 4096;

export const options = z.strictObject({
  ...listenerOptions,
  heartbeat: z
    .int()
    .min(0)
    .max(65535)
    .default(60)
    .describe('The interval proposed to clients, in seconds.'),
  channelMax: z
    .int()
    .min(1)
    .max(65535)
    .default(2047)
    .describe('The maximum number of channels on a connection.'),
  frameMax: z
    .int()
    .min(FRAME_MIN)
    .max(16 * 1024 * 1024)
    .default(131072)
    .describe('The maximum frame size, in bytes.'),
  tableNesting: z
    .int()
    .min(2)
    .max(1000)
    .default(512)
    .describe('How deep tables and arrays may be nested.'),
  unfinishedBytes: z
    .int()
    .min(1)
    .default(1024 ** 3)
    .describe("The maximum total size of a connection's partly received bodies."),
  ...saslOptions,
  serverProperties: z
    .record(z.string(), z.string())
    .default({})
    .describe('Strings that are added to the properties in connection.start.'),
});

export type Options = z.output<typeof options>;
