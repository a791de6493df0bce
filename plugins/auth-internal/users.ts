import { type LimitOperations, parseInput, type UserOperations, type UserRow } from 'warrenmq';
import type { Account } from './accounts.js';
import type { Directory } from './directory.js';
import { BLANK, withInput, withLimits } from './edits.js';
import { prepareImport } from './import.js';
import { HASHING_PREFIX, limitsInput, userInput, userName } from './inputs.js';
import { withPasswordRules } from './password-rules.js';
import { permissionOperations, topicPermissionOperations } from './permissions.js';

function rowOf(name: string, { passwordHash, algorithm, tags, limits = {} }: Account): UserRow {
  return {
    name,
    password_hash: passwordHash,
    hashing_algorithm: HASHING_PREFIX + algorithm,
    tags,
    limits,
  };
}

function limitOperations(directory: Directory): LimitOperations {
  return {
    get: (user) => directory.account(user).limits ?? {},
    async set(user, input) {
      const limits = await parseInput(limitsInput, input, 'limits');
      await directory.update(user, () => withLimits(directory.account(user), limits));
    },
    clear: (user, limit) =>
      directory.update(user, () => {
        const account = directory.account(user);
        return limit === undefined
          ? { ...account, limits: {} }
          : withLimits(account, { [limit]: -1 });
      }),
  };
}

export function userOperations(directory: Directory): UserOperations {
  const { accounts } = directory;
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
      const input = await withPasswordRules(given, directory.passwordRules, place);
      const created = !accounts.get(name);
      await directory.update(name, () => withInput(accounts.get(name) ?? BLANK, input));
      return created;
    },
    delete: (name) => directory.delete(name),
    limits: limitOperations(directory),
    permissions: permissionOperations(directory),
    topicPermissions: topicPermissionOperations(directory),
    prepareImport: (definitions, vhosts) => prepareImport(directory, definitions, vhosts),
  };
}
