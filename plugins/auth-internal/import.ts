import {
  type Actor,
  BrokerError,
  forEachPaced,
  type JsonObject,
  parseInput,
  startEachPaced,
} from 'warrenmq';
import * as z from 'zod';
import { type Account, EMPTY_ACCOUNT, withInput, withRights } from './accounts.js';
import {
  permissionsInput,
  topicPermissionsInput,
  type UserInput,
  userInput,
  userName,
} from './inputs.js';
import { withPasswordRules } from './password-rules.js';
import type { UserStore } from './user-store.js';

/** What a definitions file says of one user. */
interface ImportedUser {
  input?: UserInput;
  readonly permissions: Account['permissions'][number][];
  readonly topicPermissions: Account['topicPermissions'][number][];
}

/** Checks the users and permissions of a definitions file. The returned function imports them. */
export async function prepareImport(
  store: UserStore,
  definitions: JsonObject,
  vhosts: ReadonlySet<string>,
): Promise<(actor?: Actor) => Promise<void>> {
  const imported = new Map<string, ImportedUser>();
  const entryOf = (user: string): ImportedUser => {
    if (!imported.has(user)) imported.set(user, { permissions: [], topicPermissions: [] });
    return imported.get(user)!;
  };
  const granteeOf = (user: string, vhost: string, place: string): ImportedUser => {
    if (!vhosts.has(vhost)) throw missing(place, `vhost '${vhost}'`);
    if (!imported.has(user) && !store.accounts.get(user)) throw missing(place, `user '${user}'`);
    return entryOf(user);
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
    entryOf(name).input = await withPasswordRules(input, store.passwordRules, place);
  });
  await read('permissions', permissionsInput.extend(owner), ({ user, ...rights }, place) => {
    granteeOf(user, rights.vhost, place).permissions.push(rights);
  });
  await read(
    'topic_permissions',
    topicPermissionsInput.extend(owner),
    ({ user, ...rights }, place) => {
      granteeOf(user, rights.vhost, place).topicPermissions.push(rights);
    },
  );
  return (actor) => apply(store, imported, actor);
}

/** The file is invalid. The cause tells `warren check` that a node with data may yet accept it. */
function missing(place: string, what: string): BrokerError {
  const reason = `${what} is neither in the definitions nor in the broker`;
  const cause = new BrokerError('not-found', reason);
  return new BrokerError('precondition-failed', `${place}: ${reason}`, { cause });
}

async function apply(
  store: UserStore,
  imported: ReadonlyMap<string, ImportedUser>,
  actor: Actor | undefined,
): Promise<void> {
  await startEachPaced(imported, async ([name, { input, ...rights }]) => {
    if (!input && !store.accounts.get(name)) return;
    const current = (): Account =>
      input ? withInput(store.accounts.get(name) ?? EMPTY_ACCOUNT, input) : store.account(name);
    await store.update(name, () => withRights(current(), rights), actor);
  });
}
