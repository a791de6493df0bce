import { BrokerError, type PermissionFilter, parseInput, type UserOperations } from 'warrenmq';
import type { Account } from './accounts.js';
import type { Directory } from './directory.js';
import { withPermissions, withTopicPermissions } from './edits.js';
import { permissionsInput, topicPermissionsInput } from './inputs.js';

function rows<Rights extends { vhost: string }>(
  directory: Directory,
  { user, vhost }: PermissionFilter,
  rightsOf: (account: Account) => readonly Rights[],
): (Rights & { user: string })[] {
  if (vhost !== undefined) directory.assertVhost(vhost);
  const accounts =
    user === undefined
      ? [...directory.accounts.entries()]
      : [[user, directory.account(user)] as const];
  return accounts.flatMap(([name, account]) =>
    rightsOf(account)
      .filter((rights) => vhost === undefined || rights.vhost === vhost)
      .map((rights) => ({ user: name, ...rights })),
  );
}

function accountIn(directory: Directory, vhost: string, user: string): Account {
  directory.assertVhost(vhost);
  return directory.account(user);
}

const noneFor = (kind: string, user: string, vhost: string): BrokerError =>
  new BrokerError('not-found', `user '${user}' has no such ${kind} in vhost '${vhost}'`);

export function permissionOperations(directory: Directory): UserOperations['permissions'] {
  const has = (vhost: string, user: string): boolean =>
    accountIn(directory, vhost, user).permissions.some((rights) => rights.vhost === vhost);
  return {
    list: (filter = {}) => rows(directory, filter, (account) => account.permissions),
    async set(vhost, user, input) {
      const patterns = await parseInput(permissionsInput, input, 'permissions');
      const created = !has(vhost, user);
      await directory.update(user, () =>
        withPermissions(accountIn(directory, vhost, user), [{ vhost, ...patterns }]),
      );
      return created;
    },
    async delete(vhost, user) {
      if (!has(vhost, user)) throw noneFor('permissions', user, vhost);
      await directory.update(user, () => {
        const account = directory.account(user);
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

export function topicPermissionOperations(
  directory: Directory,
): UserOperations['topicPermissions'] {
  const has = (vhost: string, user: string, exchange: string | undefined): boolean =>
    accountIn(directory, vhost, user).topicPermissions.some(onExchange(vhost, exchange));
  return {
    list: (filter = {}) => rows(directory, filter, (account) => account.topicPermissions),
    async set(vhost, user, input) {
      const patterns = await parseInput(topicPermissionsInput, input, 'topic permissions');
      const created = !has(vhost, user, patterns.exchange);
      await directory.update(user, () =>
        withTopicPermissions(accountIn(directory, vhost, user), [{ vhost, ...patterns }]),
      );
      return created;
    },
    async delete(vhost, user, exchange) {
      if (!has(vhost, user, exchange)) throw noneFor('topic permissions', user, vhost);
      const meant = onExchange(vhost, exchange);
      await directory.update(user, () => {
        const account = directory.account(user);
        const topicPermissions = account.topicPermissions.filter((rights) => !meant(rights));
        return { ...account, topicPermissions };
      });
    },
  };
}
