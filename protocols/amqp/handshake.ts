import {
  type Client,
  type Connection,
  offeredMechanisms,
  type Peer,
  type PluginContext,
  RABBITMQ_VERSION,
  saslCredentials,
  type Table,
  type User,
} from 'warrenmq';
import { AmqpError } from './errors.js';
import type { FrameWriter } from './frame-writer.js';
import type { Fields, Method } from './methods.js';
import { FRAME_MIN, type Options } from './options.js';

const PROTOCOL = 'AMQP 0-9-1';

const capabilities = {
  publisher_confirms: true,
  exchange_exchange_bindings: true,
  'basic.nack': true,
  consumer_cancel_notify: true,
  'connection.blocked': true,
  consumer_priorities: true,
  authentication_failure_close: true,
  per_consumer_qos: true,
  direct_reply_to: true,
};

export type Tuning = Fields<'connection.tune'>;

/** The steps from `connection.start` to `connection.open`. */
export class Handshake {
  tuning: Tuning;
  mechanism = '';
  private expected: Method['name'] = 'connection.start-ok';
  private properties: Table = {};
  private user: User | undefined;

  constructor(
    private readonly ctx: Pick<PluginContext, 'access' | 'connect' | 'node' | 'operations'>,
    private readonly options: Options,
    private readonly peer: Peer,
    private readonly writer: FrameWriter,
  ) {
    const { channelMax, frameMax, heartbeat } = options;
    this.tuning = { channelMax, frameMax, heartbeat };
  }

  /** Whether the client has announced a capability. */
  can(capability: string): boolean {
    return (this.properties.capabilities as Table | undefined)?.[capability] === true;
  }

  start(): void {
    const { node, operations } = this.ctx;
    this.writer.method(0, 'connection.start', {
      major: 0,
      minor: 9,
      properties: {
        capabilities,
        // Federation links tell by this name where a message has been.
        cluster_name: operations.globalParameters.clusterName,
        // Clients choose their behaviour by these two: kombu takes the meaning of qos from them.
        product: 'RabbitMQ',
        version: RABBITMQ_VERSION,
        platform: `WarrenMQ ${node.version} on Node.js ${process.versions.node}`,
        information: 'WarrenMQ, which is compatible with the product and version named here',
        ...this.options.serverProperties,
      },
      mechanisms: Buffer.from(offeredMechanisms(this.peer, this.options).join(' ')),
      locales: Buffer.from('en_US'),
    });
  }

  /** Takes the client's next method, and resolves with the connection after the last. */
  async step(method: Method, client: Client): Promise<Connection | undefined> {
    if (method.name !== this.expected) {
      throw new AmqpError('COMMAND_INVALID', `expected '${this.expected}'`, method.id);
    }
    if (method.name === 'connection.start-ok') await this.logIn(method.fields);
    else if (method.name === 'connection.tune-ok') this.tune(method.fields, method.id);
    else if (method.name === 'connection.open') {
      const { peer, properties } = this;
      const request = { protocol: PROTOCOL, peer, user: this.user!, client, properties };
      return this.ctx.connect({ ...request, vhost: method.fields.vhost }).catch((error) => {
        throw AmqpError.from(error, method.id);
      });
    }
    return undefined;
  }

  private async logIn(fields: Fields<'connection.start-ok'>): Promise<void> {
    const { properties, mechanism, response } = fields;
    const { ctx, peer } = this;
    this.properties = properties;
    this.mechanism = mechanism;
    if (!offeredMechanisms(peer, this.options).includes(mechanism)) {
      throw new AmqpError('COMMAND_INVALID', `unknown authentication mechanism '${mechanism}'`);
    }
    const credentials = saslCredentials(mechanism, response, peer, this.options);
    this.user =
      credentials &&
      (await ctx.access
        .authenticate(credentials, peer, { protocol: PROTOCOL, mechanism })
        .catch(() => undefined));
    if (!this.user) {
      const reason = `Login was refused using authentication mechanism ${mechanism}.`;
      throw new AmqpError('ACCESS_REFUSED', `${reason} For details see the broker logfile.`);
    }
    this.expected = 'connection.tune-ok';
    this.writer.method(0, 'connection.tune', this.tuning);
  }

  /** Old clients ask for "no limit" with 0, and get ours. */
  private tune(asked: Tuning, id: number): void {
    const offered = this.tuning;
    const channelMax = asked.channelMax || offered.channelMax;
    const frameMax = asked.frameMax || offered.frameMax;
    const refuse = (name: string, value: number, how: string, limit: number): never => {
      const reason = `negotiated ${name} = ${value} is ${how} allowed value (${limit})`;
      throw new AmqpError('NOT_ALLOWED', reason, id);
    };
    if (frameMax < FRAME_MIN) refuse('frame_max', frameMax, 'lower than the minimum', FRAME_MIN);
    if (frameMax > offered.frameMax)
      refuse('frame_max', frameMax, 'higher than the maximum', offered.frameMax);
    if (channelMax > offered.channelMax)
      refuse('channel_max', channelMax, 'higher than the maximum', offered.channelMax);
    this.tuning = { channelMax, frameMax, heartbeat: asked.heartbeat };
    this.expected = 'connection.open';
  }
}
