import type {
  AccessRequest,
  AuthBackend,
  Credentials,
  Peer,
  PluginContext,
  Timer,
  TopicFilter,
  TopicRequest,
  User,
} from 'warrenmq';
import type { DecisionCache } from './decision-cache.js';
import type { Options } from './options.js';

/** How many allowed routing keys one connection remembers for one exchange. */
const MAX_KEYS = 1024;
const MIN_RECHECK_DELAY_MS = 1000;

/** RabbitMQ's HTTP auth backend, with its four checks: user, vhost, resource and topic. */
export class HttpBackend implements AuthBackend {
  private readonly clientIds = new WeakMap<User, string>();
  private recheck: Timer | undefined;

  constructor(
    private readonly ctx: Pick<PluginContext, 'access' | 'monotonicClock'>,
    private readonly decisions: DecisionCache,
    private readonly options: Options,
  ) {}

  async authenticate(credentials: Credentials, peer: Peer): Promise<User | undefined> {
    const { username, password, details } = credentials;
    // To the server, a login without a password means that a certificate has been verified.
    if (password === undefined && !peer.certificate) return undefined;
    const fields = { ...details, username, ...(password !== undefined && { password }) };
    const tags = await this.decisions.ask(this.options.userPath, fields);
    if (!tags) return undefined;
    const user = { name: username, tags };
    if (details?.client_id !== undefined) this.clientIds.set(user, details.client_id);
    return user;
  }

  async authorize(user: User, request: AccessRequest): Promise<boolean> {
    const { vhostPath, resourcePath } = this.options;
    const clientId = this.clientIds.get(user);
    const common = { vhost: request.vhost, ...(clientId !== undefined && { client_id: clientId }) };
    if (request.kind === 'vhost') {
      return this.allows(user, vhostPath, { ...common, ip: request.peer.address });
    }
    const { kind: resource, name, permission } = request;
    const allowed = await this.allows(user, resourcePath, {
      ...common,
      resource,
      name,
      permission,
    });
    if (allowed && permission === 'write') this.scheduleRecheck();
    return allowed;
  }

  topicFilter(user: User, request: TopicRequest): TopicFilter | undefined {
    const { topicPath, cacheTtl } = this.options;
    if (topicPath === undefined) return undefined;
    const { vhost, exchange: name, permission, variables } = request;
    const fields: Record<string, string> = { vhost, resource: 'topic', name, permission };
    for (const [key, value] of Object.entries(variables)) fields[`variable_map.${key}`] = value;
    // Known keys get their answer at once, which spares each message a promise.
    const known = new Set<string>();
    const ask = async (key: string): Promise<boolean> => {
      const allowed = await this.allows(user, topicPath, { ...fields, routing_key: key });
      if (known.size >= MAX_KEYS) known.clear();
      if (allowed && cacheTtl > 0) known.add(key);
      return allowed;
    };
    return (key) => known.has(key) || ask(key);
  }

  private async allows(
    user: User,
    address: string,
    fields: Record<string, string>,
  ): Promise<boolean> {
    const subject = { username: user.name, tags: user.tags.join(' ') };
    return (await this.decisions.ask(address, { ...subject, ...fields })) !== undefined;
  }

  /** Connections cache their permission to publish, and the server cannot tell us of a change. */
  private scheduleRecheck(): void {
    const { access, monotonicClock: clock } = this.ctx;
    this.recheck ??= clock.at(
      clock.now() + Math.max(this.options.cacheTtl, MIN_RECHECK_DELAY_MS),
      () => {
        this.recheck = undefined;
        access.changed();
      },
    );
  }
}
