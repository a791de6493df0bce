// An auth backend. Each tenant logs in with a token, and may use names that start with its name.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { Plugin } from 'warrenmq';
import * as z from 'zod';

const options = z.strictObject({
  /** The token of each tenant. A name has no dot, or one tenant's prefix could cover another's. */
  tokens: z.record(z.string().regex(/^\w+$/), z.string().min(16)).default({}),
  vhost: z.string().default('/'),
});

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

export default {
  name: 'auth-tenants',
  description: 'Lets tenants in by token, each to the exchanges and queues under its own name',
  options,
  setup(ctx, { tokens, vhost }) {
    const digests = new Map(Object.entries(tokens).map(([name, token]) => [name, digest(token)]));

    ctx.auth({
      authenticate({ username, password = '' }) {
        const expected = digests.get(username);
        const accepted = expected && timingSafeEqual(expected, digest(password));
        // Returning undefined lets the next backend try the login.
        return accepted ? { name: username, tags: [] } : undefined;
      },
      authorize(user, request) {
        if (request.vhost !== vhost) return false;
        return request.kind === 'vhost' || request.name.startsWith(`${user.name}.`);
      },
    });
  },
} satisfies Plugin<z.output<typeof options>>;
