import { BrokerError, type PluginContext, type State, type User } from 'warrenmq';
import type { Account } from './accounts.js';
import type { PasswordRules } from './password-rules.js';

/** Repeats a change for as long as another node of a cluster has changed the account first. */
async function retryOnConflict(change: () => Promise<void>): Promise<void> {
  await change().catch((error) => {
    if (BrokerError.from(error).code !== 'precondition-failed') throw error;
    return retryOnConflict(change);
  });
}

/** The accounts as operators change them. A change is in force before it is stored. */
export class UserStore {
  /** Shared by all logins of a name, to tell them from another backend's user of that name. */
  private readonly loggedIn = new Map<string, User>();

  constructor(
    private readonly ctx: Pick<PluginContext, 'vhosts' | 'connections' | 'access' | 'log'>,
    readonly accounts: State<Account>,
    readonly passwordRules: PasswordRules,
  ) {}

  userFor(name: string): User {
    const { accounts } = this;
    const user = this.loggedIn.get(name) ?? {
      name,
      get tags(): readonly string[] {
        return accounts.get(name)?.tags ?? [];
      },
    };
    this.loggedIn.set(name, user);
    return user;
  }

  /** It throws `not-found` if there is none. */
  account(name: string): Account {
    const account = this.accounts.get(name);
    if (!account) throw new BrokerError('not-found', `User ${name} does not exist`);
    return account;
  }

  assertVhost(name: string): void {
    if (this.ctx.vhosts.get(name)) return;
    throw new BrokerError('not-found', `Virtual host '${name}' does not exist`);
  }

  /** Replaces an account with the result of `edit`, which may be called more than once. */
  update(name: string, edit: () => Account): Promise<void> {
    return retryOnConflict(() => {
      const account = edit();
      const stored = this.accounts.set(name, account);
      this.changed(name, account);
      return stored;
    });
  }

  async delete(name: string): Promise<void> {
    const account = this.account(name);
    const stored = retryOnConflict(() => this.accounts.delete(name));
    const closed = this.disconnect(name);
    this.changed(name, account);
    await Promise.all([stored, closed]);
  }

  /** A vhost that is made again under the same name must not inherit anyone's rights. */
  forgetVhost(name: string): void {
    const { accounts } = this;
    const elsewhere = ({ vhost }: { vhost: string }): boolean => vhost !== name;
    for (const [user] of [...accounts.entries()]) {
      const forget = async (): Promise<void> => {
        const account = accounts.get(user);
        if (!account || [...account.permissions, ...account.topicPermissions].every(elsewhere))
          return;
        const permissions = account.permissions.filter(elsewhere);
        const topicPermissions = account.topicPermissions.filter(elsewhere);
        await accounts.set(user, { ...account, permissions, topicPermissions });
      };
      // The kernel logs a commit that fails, and repeats it.
      retryOnConflict(forget).catch(() => {});
    }
  }

  /** Another node has changed an account, or deleted it. */
  applyRemoteChange(name: string): void {
    if (!this.accounts.get(name)) void this.disconnect(name);
    this.ctx.access.changed(name);
  }

  private disconnect(name: string): Promise<unknown> {
    const reason = new BrokerError('connection-forced', `user '${name}' is deleted`);
    const deleted = this.loggedIn.get(name);
    this.loggedIn.delete(name);
    const theirs = [...this.ctx.connections].filter(({ user }) => user === deleted);
    return Promise.all(theirs.map((connection) => connection.close(reason)));
  }

  private changed(name: string, { configured }: Account): void {
    this.ctx.access.changed(name);
    if (!configured) return;
    this.ctx.log.warn(
      { user: name },
      'the user is in the config, which undoes this change at the next start',
    );
  }
}
