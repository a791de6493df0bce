import { listenerOptions } from 'warrenmq';
import * as z from 'zod';

const origin = z
  .string()
  .refine(
    (text) => text === '*' || text === 'null' || URL.parse(text)?.origin === text,
    "expected an origin such as https://app.example.com, with no path, or 'null' or '*'",
  );

/** The options of a plugin that listens for WebSocket connections. */
export const webSocketOptions = z.strictObject({
  ...listenerOptions,
  path: z.string().startsWith('/').default('/ws').describe('The path of the endpoint.'),
  trustedOrigins: z
    .array(origin)
    .default([])
    .describe(
      'The origins, or *, of other sites whose pages may use loopback logins and certificates.',
    ),
});

export type WebSocketOptions = z.output<typeof webSocketOptions>;
