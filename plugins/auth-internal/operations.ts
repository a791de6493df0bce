import {
  BrokerError,
  type LimitOperations,
  type PermissionFilter,
  parseInput,
  type UserOperations,
  type UserRow,
} from 'warrenmq';
import {
  type Account,
  EMPTY_ACCOUNT,
  withInput,
  withLimits,
  withPermissions,
  withTopicPermissions,
} from './accounts.js';
import { prepareImport } from './import.js';
import {
  HASHING_PREFIX,
  limitsInput,
  permissionsInput,
  topicPermissionsInput,
  userInput,
  userName,
} from './inputs.js';
import { withPasswordRules } from './password-rules.js';
import type { UserStore } from './user-store.js';

function rowOf(name: string, { passwordHash, algorithm, tags, limits = {} }: Account): UserRow {
  return {
    name,
    password_hash: passwordHash,
    hashing_algorithm: HASHING_PREFIX + algorithm,
    tags,
    limits,
  };
}

function limitOperations(store: UserStore): LimitOperations {
  return {
    get: (user) => store.account(user).limits ?? {},
    async set(user, input) {
      const limits = await parseInput(limitsInput, input, 'limits');
      await store.update(user, () => withLimits(store.account(user), limits));
    },
    clear: (user, limit) =>
      store.update(user, () => {
        const account = store.account(user);
        return limit === undefined
          ? { ...account, limits: {} }
          : withLimits(account, { [limit]: -1 });
      }),
  };
}

export function userOperations(store: UserStore): UserOperations {
  const { accounts } = store;
  return {
    list: () => [...accounts.entries()].map(([name, account]) => rowOf(name, account)),
    get(name) {
      const account = accounts.get(name);
      return account && rowOf(name, account);
    },
    async set(name, user) {
      await parseInput(userName, name, 'the name of a user');
      const place = `user '${name}'`;
      const given = await parseInput(userInput, user, place);
      const input = await withPasswordRules(given, store.passwordRules, place);
      const created = !accounts.get(name);
      await store.update(name, () => withInput(accounts.get(name) ?? EMPTY_ACCOUNT, input));
      return created;
    },
    delete: (name) => store.delete(name),
    limits: limitOperations(store),
    permissions: permissionOperations(store),
    topicPermissions: topicPermissionOperations(store),
    prepareImport: (definitions, vhosts) => prepareImport(store, definitions, vhosts),
  };
}

function rows<Rights extends { vhost: string }>(
  store: UserStore,
  { user, vhost }: PermissionFilter,
  rightsOf: (account: Account) => readonly Rights[],
): (Rights & { user: string })[] {
  if (vhost !== undefined) store.assertVhost(vhost);
  const accounts =
    user === undefined ? [...store.accounts.entries()] : [[user, store.account(user)] as const];
  return accounts.flatMap(([name, account]) =>
    rightsOf(account)
      .filter((rights) => vhost === undefined || rights.vhost === vhost)
      .map((rights) => ({ user: name, ...rights })),
  );
}

function accountIn(store: UserStore, vhost: string, user: string): Account {
  store.assertVhost(vhost);
  return store.account(user);
}

const noneFor = (kind: string, user: string, vhost: string): BrokerError =>
  new BrokerError('not-found', `user '${user}' has no such ${kind} in vhost '${vhost}'`);

function permissionOperations(store: UserStore): UserOperations['permissions'] {
  const has = (vhost: string, user: string): boolean =>
    accountIn(store, vhost, user).permissions.some((rights) => rights.vhost === vhost);
  return {
    list: (filter = {}) => rows(store, filter, (account) => account.permissions),
    async set(vhost, user, input) {
      const patterns = await parseInput(permissionsInput, input, 'permissions');
      const created = !has(vhost, user);
      await store.update(user, () =>
        withPermissions(accountIn(store, vhost, user), [{ vhost, ...patterns }]),
      );
      return created;
    },
    async delete(vhost, user) {
      if (!has(vhost, user)) throw noneFor('permissions', user, vhost);
      await store.update(user, () => {
        const account = store.account(user);
        const permissions = account.permissions.filter((rights) => rights.vhost !== vhost);
        return { ...account, permissions };
      });
    },
  };
}

/** A test for the topic permissions of one exchange of a vhost, or of all. */
const onExchange =
  (vhost: string, exchange: string | undefined) =>
  (rights: Account['topicPermissions'][number]): boolean =>
    rights.vhost === vhost && rights.exchange === (exchange ?? rights.exchange);

function topicPermissionOperations(store: UserStore): UserOperations['topicPermissions'] {
  const has = (vhost: string, user: string, exchange: string | undefined): boolean =>
    accountIn(store, vhost, user).topicPermissions.some(onExchange(vhost, exchange));
  return {
    list: (filter = {}) => rows(store, filter, (account) => account.topicPermissions),
    async set(vhost, user, input) {
      const patterns = await parseInput(topicPermissionsInput, input, 'topic permissions');
      const created = !has(vhost, user, patterns.exchange);
      await store.update(user, () =>
        withTopicPermissions(accountIn(store, vhost, user), [{ vhost, ...patterns }]),
      );
      return created;
    },
    async delete(vhost, user, exchange) {
      if (!has(vhost, user, exchange)) throw noneFor('topic permissions', user, vhost);
      const matches = onExchange(vhost, exchange);
      await store.update(user, () => {
        const account = store.account(user);
        const topicPermissions = account.topicPermissions.filter((rights) => !matches(rights));
        return { ...account, topicPermissions };
      });
    },
  };
}
