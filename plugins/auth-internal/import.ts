import { BrokerError, forEachPaced, type JsonObject, parseInput } from 'warrenmq';
import * as z from 'zod';
import type { Account } from './accounts.js';
import type { Directory } from './directory.js';
import { BLANK, withInput, withPermissions, withTopicPermissions } from './edits.js';
import {
  permissionsInput,
  topicPermissionsInput,
  type UserInput,
  userInput,
  userName,
} from './inputs.js';
import { withPasswordRules } from './password-rules.js';

/** What a definitions file says of one user. */
interface Draft {
  input?: UserInput;
  readonly permissions: Account['permissions'][number][];
  readonly topicPermissions: Account['topicPermissions'][number][];
}

/** Checks the users and permissions of a definitions file, and returns the way to import them. */
export async function prepareImport(
  directory: Directory,
  definitions: JsonObject,
  vhosts: ReadonlySet<string>,
): Promise<() => Promise<void>> {
  const drafts = new Map<string, Draft>();
  const draftOf = (user: string): Draft => {
    if (!drafts.has(user)) drafts.set(user, { permissions: [], topicPermissions: [] });
    return drafts.get(user)!;
  };
  const holder = (user: string, vhost: string, place: string): Draft => {
    if (!vhosts.has(vhost)) throw missing(place, `vhost '${vhost}'`);
    if (!drafts.has(user) && !directory.accounts.get(user)) throw missing(place, `user '${user}'`);
    return draftOf(user);
  };
  const read = <Entry>(
    section: string,
    schema: z.ZodType<Entry>,
    use: (entry: Entry, place: string) => void | Promise<void>,
  ): Promise<void> =>
    forEachPaced(((definitions[section] ?? []) as unknown[]).entries(), async ([index, entry]) => {
      const name: unknown = Object(entry).name ?? Object(entry).user;
      const place = `${section}[${index}]${typeof name === 'string' ? ` ('${name}')` : ''}`;
      await use(await parseInput(schema, entry, place), place);
    });

  const owner = { user: userName, vhost: z.string() };
  await read('users', userInput.extend({ name: userName }), async ({ name, ...input }, place) => {
    draftOf(name).input = await withPasswordRules(input, directory.passwordRules, place);
  });
  await read('permissions', permissionsInput.extend(owner), ({ user, ...rights }, place) => {
    holder(user, rights.vhost, place).permissions.push(rights);
  });
  await read(
    'topic_permissions',
    topicPermissionsInput.extend(owner),
    ({ user, ...rights }, place) => {
      holder(user, rights.vhost, place).topicPermissions.push(rights);
    },
  );
  return () => apply(directory, drafts);
}

const missing = (place: string, what: string): BrokerError =>
  new BrokerError(
    'precondition-failed',
    `${place}: ${what} is neither in the definitions nor in the broker`,
  );

async function apply(directory: Directory, drafts: ReadonlyMap<string, Draft>): Promise<void> {
  const stored: Promise<void>[] = [];
  await forEachPaced(drafts, ([name, { input, permissions, topicPermissions }]) => {
    if (!input && !directory.accounts.get(name)) return;
    const edit = (): Account => {
      const account = input
        ? withInput(directory.accounts.get(name) ?? BLANK, input)
        : directory.account(name);
      return withTopicPermissions(withPermissions(account, permissions), topicPermissions);
    };
    stored.push(directory.update(name, edit));
  });
  await Promise.all(stored);
}
