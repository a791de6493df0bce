import { compilePattern } from 'warrenmq';
import * as z from 'zod';
import { algorithms } from './passwords.js';

const name = z.string().min(1).max(255);

export const pattern = z.string().check(async (check) => {
  await compilePattern(check.value).catch(({ message }: Error) => {
    check.issues.push({ code: 'custom', message, input: check.value });
  });
});

const right = pattern.default('');

const user = z
  .strictObject({
    password: z.string('expected text; put a password of digits in quotes').min(1).optional(),
    passwordHash: z.base64().optional(),
    hashingAlgorithm: z.enum(algorithms).default('sha256'),
    tags: z.array(name).default([]),
    permissions: z
      .record(name, z.strictObject({ configure: right, write: right, read: right }))
      .default({}),
    topicPermissions: z
      .record(name, z.record(name, z.strictObject({ write: right, read: right })))
      .default({}),
  })
  .refine(
    ({ password, passwordHash }) => password === undefined || passwordHash === undefined,
    'give a password or a passwordHash, not both',
  );

export const options = z.strictObject({
  vhosts: z.array(name).default([]),
  users: z.record(name, user).default({}),
  guest: z.boolean().default(true),
  loopbackUsers: z.array(name).default(['guest']),
});

export type Options = z.output<typeof options>;
export type ConfiguredUser = z.output<typeof user>;
