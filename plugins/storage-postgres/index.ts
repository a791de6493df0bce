import type { Plugin } from 'warrenmq';
import * as z from 'zod';
import { PostgresStorage } from './storage.js';

export type { MemberRow, Roster, View } from './roster.js';
export type { PostgresStorage };

const URL_FORM = 'expected a URL such as postgres://user@host:5432/database';
const url = z.string().regex(/^postgres(ql)?:\/\//i, URL_FORM);

const options = z.strictObject({
  /** One server, or a primary and its standbys in any order. */
  url: z.union([url, z.array(url).min(1)], `${URL_FORM}, or a list of them`),
  /** The most connections that carry messages. */
  connections: z.int().min(1).default(8),
  /** How long connecting, or a small statement, may take, in milliseconds. */
  timeout: z.int().min(100).default(5000),
});

export default {
  name: 'storage-postgres',
  description: 'Keeps the topology and messages in PostgreSQL',
  provides: 'storage',
  options,
  async setup(ctx, { url, ...settings }) {
    const storage = new PostgresStorage({ url: [url].flat(), ...settings });
    try {
      await storage.prepare();
    } catch (error) {
      await storage.close();
      throw error;
    }
    ctx.storage(storage);
  },
} satisfies Plugin<z.infer<typeof options>>;
