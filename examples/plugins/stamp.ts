// An interceptor. It stamps each message with its publisher, and refuses those that lack a header.
import type { Plugin } from 'warrenmq';
import * as z from 'zod';

const options = z.strictObject({
  /** The headers that every message must have. */
  required: z.array(z.string()).default([]),
});

export default {
  name: 'stamp',
  description: 'Stamps messages with their publisher and time of arrival',
  options,
  setup(ctx, { required }) {
    let refused = 0;

    ctx.on('publish', (message, { connection }) => {
      const missing = required.find((name) => message.header(name) === undefined);
      if (missing !== undefined) {
        refused++;
        throw new Error(`the header '${missing}' is required`);
      }
      const headers = { 'x-publisher': connection.user.name, 'x-arrived': ctx.clock.now() };
      return message.with({ properties: { headers } });
    });

    ctx.command('count_refused', {
      description: 'Shows how many messages lacked a required header',
      run: () => ({ text: String(refused), data: refused }),
    });
  },
} satisfies Plugin<z.output<typeof options>>;
