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
import type { Options } from './options.js';
import type { Verdicts } from './verdicts.js';

/** How many allowed routing keys one connection remembers for one exchange. */
const MOST_KEYS = 1024;
const SHORTEST_REVIEW = 1000;

/** The four questions of RabbitMQ's HTTP auth backend. */
export class HttpBackend implements AuthBackend {
  private readonly clientIds = new WeakMap<User, string>();
  private review: Timer | undefined;

  constructor(
    private readonly ctx: PluginContext,
    private readonly verdicts: Verdicts,
    private readonly options: Options,
  ) {}

  async authenticate(credentials: Credentials, peer: Peer): Promise<User | undefined> {
    const { username, password, details } = credentials;
    // To the server, a login without a password means that a certificate has been verified.
    if (password === undefined && !peer.certificate) return undefined;
    const fields = { ...details, username, ...(password !== undefined && { password }) };
    const tags = await this.verdicts.ask(this.options.userPath, fields);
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
    if (allowed && permission === 'write') this.reviewLater();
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
      if (known.size >= MOST_KEYS) known.clear();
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
    return (await this.verdicts.ask(address, { ...subject, ...fields })) !== undefined;
  }

  /** A connection keeps its leave to publish, and the server cannot tell us that it has ended. */
  private reviewLater(): void {
    const { access, monotonicClock: clock } = this.ctx;
    this.review ??= clock.at(clock.now() + Math.max(this.options.cacheTtl, SHORTEST_REVIEW), () => {
      this.review = undefined;
      access.changed();
    });
  }
}
