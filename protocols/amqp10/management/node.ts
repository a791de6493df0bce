import {
  BrokerError,
  DeclarationError,
  type PluginContext,
  type Queue,
  QueueLimitError,
  type Session,
  type Vhost,
} from 'warrenmq';
import {
  AmqpArray,
  AmqpMap,
  mapOf,
  Scalar,
  Section,
  Sections,
  type Value,
  Writer,
  writeComposite,
} from '../../amqp10-codec/api.js';
import { Bindings } from './bindings.js';
import {
  assertNotDefault,
  assertNotReserved,
  assertValidName,
  decodeSegment,
  membersOf,
  StatusError,
} from './requests.js';

type Response = readonly [status: number, body: Value];

const NO_CONTENT: Response = [204, null];
const RESPONSE_PROPERTIES = AmqpMap.of('string', { 'http:response': '1.1' });

const counted = (messages: number): Response => [
  200,
  AmqpMap.of('string', { message_count: new Scalar('ulong', messages) }),
];

/** Answers a failure with a status, unless it has to end the session or the connection. */
function refusal(thrown: unknown, method: string): Response {
  if (thrown instanceof StatusError) return [thrown.status, thrown.message];
  const { code, message } = BrokerError.from(thrown);
  if (code === 'not-found') return [method === 'POST' ? 400 : 404, message];
  if (code === 'resource-locked' || code === 'not-implemented') return [400, message];
  if (code === 'unavailable' || code === 'storage-failed') return [503, message];
  if (code !== 'precondition-failed') throw thrown;
  if (thrown instanceof QueueLimitError) return [403, message];
  // As in RabbitMQ, a bad value of an argument counts as a conflict.
  const conflict = method === 'PUT' && !(thrown instanceof DeclarationError);
  return [conflict ? 409 : 400, message];
}

/** The node `/management`, with which RabbitMQ's clients declare things: HTTP over AMQP. */
export class ManagementNode {
  private readonly bindings: Bindings;
  private readonly vhost: Vhost;

  constructor(
    private readonly ctx: Pick<PluginContext, 'operations' | 'node' | 'exchangeTypes'>,
    private readonly session: Session,
  ) {
    this.bindings = new Bindings(session);
    this.vhost = session.connection.vhost;
  }

  /**
   * Takes an encoded request, and resolves with the encoded response. It rejects with `malformed`,
   * with `access-refused` if a permission is missing, and with `not-allowed` for a bad token.
   */
  async request(payload: Buffer): Promise<Buffer> {
    const request = new Sections();
    request.read(payload, 0, payload.length);
    const { messageId, to = '', subject: method = '' } = request.properties ?? {};
    const [status, body] = await this.route(method, to, request.bodyValue() ?? null).catch(
      (thrown) => refusal(thrown, method),
    );
    const writer = new Writer();
    writeComposite(writer, { kind: 'properties', subject: `${status}`, correlationId: messageId });
    writer.descriptor(Section.application);
    writer.value(RESPONSE_PROPERTIES);
    writer.descriptor(Section.value);
    writer.value(body);
    return writer.bytes;
  }

  private async route(method: string, target: string, body: Value): Promise<Response> {
    const [path = '', ...query] = target.split('?');
    const segments = path.split('/');
    const segment = segments[2] ?? '';
    const pattern =
      segments.length > 2 && segments[1] !== 'auth' ? segments.toSpliced(2, 1, '*') : segments;
    const { bindings, session } = this;
    switch (`${method} ${pattern.join('/')}`) {
      case 'GET /queues/*':
        return [200, await this.describe(this.vhost.queue(decodeSegment(segment)))];
      case 'PUT /queues/*':
        return this.declareQueue(decodeSegment(segment), body);
      case 'DELETE /queues/*':
        return counted(await session.topology.deleteQueue(decodeSegment(segment)));
      case 'DELETE /queues/*/messages':
        return counted(await session.topology.purgeQueue(decodeSegment(segment)));
      case 'PUT /exchanges/*':
        await this.declareExchange(decodeSegment(segment), body);
        return NO_CONTENT;
      case 'DELETE /exchanges/*':
        await this.deleteExchange(decodeSegment(segment));
        return NO_CONTENT;
      case 'GET /bindings':
        return [200, await bindings.list(new URLSearchParams(query.join('?')))];
      case 'POST /bindings':
        await bindings.add(body);
        return NO_CONTENT;
      case 'DELETE /bindings/*':
        await bindings.delete(segment);
        return NO_CONTENT;
      case 'PUT /auth/tokens':
        if (!(body instanceof Buffer)) throw new StatusError(400, 'the token must be a binary');
        await session.connection.updateSecret(body.toString());
        return NO_CONTENT;
      default:
        throw new StatusError(404, `there is no operation '${method} ${path}'`);
    }
  }

  private async declareQueue(name: string, body: Value): Promise<Response> {
    const members = membersOf('queue', body, {
      durable: 'boolean',
      exclusive: 'boolean',
      auto_delete: 'boolean',
      arguments: 'map',
    });
    if (name === '') throw new StatusError(400, 'declare queue with empty name not allowed');
    assertValidName(name);
    assertNotReserved('queue', name);
    const existed = this.vhost.queues.has(name);
    const { auto_delete: autoDelete = false, ...rest } = members;
    await this.session.topology.declareQueue({ name, durable: true, autoDelete, ...rest });
    return [existed ? 200 : 201, await this.describe(this.vhost.queue(name))];
  }

  private async describe(queue: Queue): Promise<AmqpMap> {
    const { ready, consumers } = await queue.backend.stats();
    const node = (await this.ctx.operations.queues.row(queue)).node || this.ctx.node.name;
    const args = mapOf(queue.arguments);
    const type = args.get('x-queue-type') ? [] : [['x-queue-type', queue.type] as const];
    return AmqpMap.of('string', {
      leader: node,
      message_count: new Scalar('ulong', ready),
      consumer_count: new Scalar('uint', consumers),
      name: queue.name,
      vhost: queue.vhost.name,
      durable: queue.durable,
      auto_delete: queue.autoDelete,
      exclusive: queue.exclusive,
      type: queue.type,
      arguments: new AmqpMap([...args.entries, ...type]),
      replicas: new AmqpArray('string', [node]),
    });
  }

  private async declareExchange(name: string, body: Value): Promise<void> {
    const { auto_delete: autoDelete = false, ...rest } = membersOf('exchange', body, {
      type: 'string',
      durable: 'boolean',
      auto_delete: 'boolean',
      internal: 'boolean',
      arguments: 'map',
    });
    assertNotDefault(name);
    assertValidName(name);
    if (!this.vhost.exchanges.has(name)) assertNotReserved('exchange', name);
    const declaration = { name, type: 'direct', durable: true, autoDelete, ...rest };
    if (!this.ctx.exchangeTypes.get(declaration.type)) {
      throw new StatusError(400, `unknown exchange type '${declaration.type}'`);
    }
    await this.session.topology.declareExchange(declaration);
  }

  private async deleteExchange(name: string): Promise<void> {
    assertNotDefault(name);
    assertNotReserved('exchange', name);
    await this.session.topology.deleteExchange(name);
  }
}
