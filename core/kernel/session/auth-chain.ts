import type {
  AccessControl,
  AccessRequest,
  AuthBackend,
  Credentials,
  TopicFilter,
  TopicRequest,
  User,
} from '../../contracts/auth.js';
import type { Peer } from '../../contracts/protocol.js';
import type { Logger } from '../../contracts/services.js';
import { BrokerError } from '../../message/errors.js';
import { Registries } from '../registry/registries.js';
import { inject, LOGGER, LOGIN_RULES, perBroker } from '../runtime/injection.js';
import { Tally } from '../runtime/statistics.js';

/** What the config says of logins, whichever backend accepts them. */
export interface LoginRules {
  /** The plugins to ask, in order. By default, each that has a backend. */
  readonly backends: readonly string[] | undefined;
  readonly loopbackUsers: readonly string[];
}

/** The chain of auth backends. It fails closed: only `true` allows, and an error refuses. */
@perBroker()
export class Access implements AccessControl {
  /** Remembered verdicts are good for as long as this stays the same. */
  version = 0;
  /** Hears of a user whose permissions have changed. */
  onChange: ((username: string) => void) | undefined;
  /** The plugin that vouched for each user. */
  private readonly sponsors = new WeakMap<User, string>();

  constructor(
    @inject(Registries) private readonly registries: Registries,
    @inject(Tally) private readonly tally: Tally,
    @inject(LOGGER) private readonly log: Logger,
    @inject(LOGIN_RULES) private readonly rules: LoginRules,
  ) {}

  async authenticate(credentials: Credentials, peer: Peer): Promise<User> {
    const { auth } = this.registries;
    const asked = this.rules.backends?.filter((name) => auth.get(name)) ?? auth.names();
    for (const plugin of asked) {
      try {
        const user = await auth.get(plugin)?.authenticate(credentials, peer);
        if (typeof user?.name !== 'string') continue;
        if (!peer.loopback && this.rules.loopbackUsers.includes(user.name)) {
          throw new Error(`user '${user.name}' can only connect via localhost`);
        }
        this.sponsors.set(user, plugin);
        this.tally.churn.loginsAccepted++;
        return user;
      } catch (error) {
        this.log.warn({ plugin, user: credentials.username }, BrokerError.from(error).message);
      }
    }
    this.tally.churn.loginsRefused++;
    const unasked = auth.names().filter((name) => !asked.includes(name));
    let reason = asked.length > 0 ? 'invalid credentials' : 'no auth plugin is enabled';
    if (unasked.length > 0) reason += `; the config's auth backends omit ${unasked.join(', ')}`;
    this.log.warn({ user: credentials.username, peer: peer.address }, `login refused: ${reason}`);
    throw new BrokerError('access-refused', `login refused for user '${credentials.username}'`);
  }

  async allows(user: User, request: AccessRequest): Promise<boolean> {
    try {
      return (await this.sponsorOf(user)?.authorize(user, request)) === true;
    } catch (error) {
      return this.refuse(user, error);
    }
  }

  /** The test for routing keys, or `undefined` if the user may use any. It never throws. */
  topicFilter(user: User, request: TopicRequest): TopicFilter | undefined {
    const refuse = (error: unknown): false => this.refuse(user, error);
    try {
      const filter = this.sponsorOf(user)?.topicFilter?.(user, request);
      if (!filter) return undefined;
      return (key) => {
        try {
          const verdict = filter(key);
          if (typeof verdict === 'boolean') return verdict;
          return verdict.then((allowed) => allowed === true, refuse);
        } catch (error) {
          return refuse(error);
        }
      };
    } catch (error) {
      return () => refuse(error);
    }
  }

  limit(user: User, name: 'max-connections' | 'max-channels'): number {
    return Number(this.sponsorOf(user)?.users?.get(user.name)?.limits[name] ?? Infinity);
  }

  changed(username?: string): void {
    this.version++;
    if (username !== undefined) this.onChange?.(username);
  }

  private sponsorOf(user: User): AuthBackend | undefined {
    const plugin = this.sponsors.get(user);
    return plugin === undefined ? undefined : this.registries.auth.get(plugin);
  }

  private refuse(user: User, err: unknown): false {
    this.log.error({ err, user: user.name }, 'an auth backend failed, so access is refused');
    return false;
  }
}
