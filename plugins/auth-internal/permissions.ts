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
  return {
    list: (filter = {}) => rows(directory, filter, (account) => account.permissions),
    async set(vhost, user, input) {
      const patterns = await parseInput(permissionsInput, input, 'permissions');
      const account = accountIn(directory, vhost, user);
      const changed = withPermissions(account, [{ vhost, ...patterns }]);
      await directory.save(user, changed);
      return changed.permissions.length > account.permissions.length;
    },
    async delete(vhost, user) {
      const account = accountIn(directory, vhost, user);
      const permissions = account.permissions.filter((rights) => rights.vhost !== vhost);
      if (permissions.length === account.permissions.length)
        throw noneFor('permissions', user, vhost);
      await directory.save(user, { ...account, permissions });
    },
  };
}

export function topicPermissionOperations(
  directory: Directory,
): UserOperations['topicPermissions'] {
  return {
    list: (filter = {}) => rows(directory, filter, (account) => account.topicPermissions),
    async set(vhost, user, input) {
      const patterns = await parseInput(topicPermissionsInput, input, 'topic permissions');
      const account = accountIn(directory, vhost, user);
      const changed = withTopicPermissions(account, [{ vhost, ...patterns }]);
      await directory.save(user, changed);
      return changed.topicPermissions.length > account.topicPermissions.length;
    },
    async delete(vhost, user, exchange) {
      const account = accountIn(directory, vhost, user);
      const topicPermissions = account.topicPermissions.filter(
        (rights) => rights.vhost !== vhost || rights.exchange !== (exchange ?? rights.exchange),
      );
      if (topicPermissions.length === account.topicPermissions.length) {
        throw noneFor('topic permissions', user, vhost);
      }
      await directory.save(user, { ...account, topicPermissions });
    },
  };
}
