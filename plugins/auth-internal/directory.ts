import { BrokerError, type PluginContext, type State, type User } from 'warrenmq';
import type { Account } from './accounts.js';
import type { PasswordRules } from './password-rules.js';

/** Makes a change again for as long as another node of a cluster has changed the account first. */
async function untilStored(change: () => Promise<void>): Promise<void> {
  await change().catch((error) => {
    if (BrokerError.from(error).code !== 'precondition-failed') throw error;
    return untilStored(change);
  });
}

/** The accounts as operators change them. A change is in force before it is stored. */
export class Directory {
  /** One for all the logins of a name. Another backend may have its own user of that name. */
  private readonly admitted = new Map<string, User>();

  constructor(
    private readonly ctx: PluginContext,
    readonly accounts: State<Account>,
    readonly passwordRules: PasswordRules,
  ) {}

  admit(name: string): User {
    const { accounts } = this;
    const user = this.admitted.get(name) ?? {
      name,
      get tags(): readonly string[] {
        return accounts.get(name)?.tags ?? [];
      },
    };
    this.admitted.set(name, user);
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

  /** Replaces an account with what `edit` makes of it. It may have to be asked more than once. */
  update(name: string, edit: () => Account): Promise<void> {
    return untilStored(() => {
      const account = edit();
      const stored = this.accounts.set(name, account);
      this.changed(name, account);
      return stored;
    });
  }

  async delete(name: string): Promise<void> {
    const account = this.account(name);
    const stored = untilStored(() => this.accounts.delete(name));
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
      untilStored(forget).catch(() => {});
    }
  }

  /** Another node has changed an account, or deleted it. */
  follow(name: string): void {
    if (!this.accounts.get(name)) void this.disconnect(name);
    this.ctx.access.changed(name);
  }

  private disconnect(name: string): Promise<unknown> {
    const reason = new BrokerError('connection-forced', `user '${name}' is deleted`);
    const deleted = this.admitted.get(name);
    this.admitted.delete(name);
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
