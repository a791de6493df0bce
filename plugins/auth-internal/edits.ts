import type { LimitValues } from 'warrenmq';
import type { Account } from './accounts.js';
import type { UserInput } from './inputs.js';
import { algorithmOf, hashPassword } from './passwords.js';

// Each of these returns an account with something changed.

export const EMPTY_ACCOUNT: Account = {
  passwordHash: '',
  algorithm: 'sha256',
  tags: [],
  permissions: [],
  topicPermissions: [],
  configured: false,
};

function secretOf(input: UserInput): Partial<Account> {
  const { password, password_hash: hash, hashing_algorithm: named } = input;
  const algorithm = named ?? 'sha256';
  if (password) return { passwordHash: hashPassword(password, algorithm), algorithm };
  if (hash) return { passwordHash: hash, algorithm: named ?? algorithmOf(hash) };
  return password === '' || hash === '' ? { passwordHash: '' } : {};
}

function tagsOf({ tags, administrator }: UserInput): string[] | undefined {
  if (tags || typeof administrator !== 'boolean') return tags ?? undefined;
  return administrator ? ['administrator'] : [];
}

export function withInput(account: Account, input: UserInput): Account {
  const changed = { ...account, ...secretOf(input), tags: tagsOf(input) ?? account.tags };
  return withLimits(changed, input.limits ?? {});
}

/** A negative limit is none. */
export function withLimits(account: Account, given: Partial<LimitValues>): Account {
  const merged = Object.entries({ ...account.limits, ...given });
  const limits = Object.fromEntries(merged.filter(([, limit = -1]) => limit >= 0)) as LimitValues;
  return { ...account, limits };
}

/** Keeps only the last item with each key. */
function replacing<Item>(items: readonly Item[], keyOf: (item: Item) => string): Item[] {
  return [...new Map(items.map((item) => [keyOf(item), item])).values()];
}

export function withPermissions(account: Account, added: Account['permissions']): Account {
  const permissions = replacing([...account.permissions, ...added], ({ vhost }) => vhost);
  return { ...account, permissions };
}

export function withTopicPermissions(
  account: Account,
  added: Account['topicPermissions'],
): Account {
  const topicPermissions = replacing(
    [...account.topicPermissions, ...added],
    ({ vhost, exchange }) => JSON.stringify([vhost, exchange]),
  );
  return { ...account, topicPermissions };
}
