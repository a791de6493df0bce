// A protocol that can be typed into `nc 127.0.0.1 5670`. It shares its queues with other protocols.
//
//   LOGIN guest guest      OK
//   SUB jobs               OK, and then MSG jobs "text" for each message
//   PUB jobs some text     OK, once the message is safe
import type { Duplex } from 'node:stream';
import type { Connection, Peer, Plugin, PluginContext, Session } from 'warrenmq';

const MAX_LINE_LENGTH = 64 * 1024;

async function* linesOf(stream: Duplex): AsyncGenerator<string> {
  let rest = '';
  for await (const text of stream.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
    const lines = `${rest}${text}`.split(/\r?\n/);
    rest = lines.pop()!;
    yield* lines.filter(Boolean);
    if (rest.length > MAX_LINE_LENGTH) throw new Error('the line is too long');
  }
}

class LineClient {
  private connection: Connection | undefined;

  constructor(
    private readonly ctx: PluginContext,
    private readonly stream: Duplex,
    private readonly peer: Peer,
  ) {}

  /** The broker delivers nothing while this is true, so a slow client costs no memory. */
  get congested(): boolean {
    return this.stream.writableNeedDrain;
  }

  /** The broker calls this when it closes the connection, as on shutdown. */
  closed(reason: Error): void {
    this.stream.end(`ERR ${JSON.stringify(reason.message)}\n`, () => this.stream.destroy());
  }

  async run(): Promise<void> {
    const { monotonicClock: clock, node } = this.ctx;
    const onTimeout = (): void => this.closed(new Error('the login took too long'));
    const deadline = clock.at(clock.now() + node.limits.handshakeTimeout, onTimeout);
    let session: Session | undefined;
    try {
      for await (const line of linesOf(this.stream)) {
        if (session) await this.runCommand(session, line.split(' '));
        else session = await this.logIn(line.split(' '));
        deadline.cancel();
        // A client that does not read its answers must wait, or they would fill the memory.
        await new Promise((written) => this.stream.write('OK\n', written));
      }
    } catch (error) {
      this.closed(error as Error);
    }
    deadline.cancel();
    await this.connection?.close();
  }

  private async logIn([verb, username = '', password = '']: string[]): Promise<Session> {
    if (verb !== 'LOGIN') throw new Error('expected LOGIN user password');
    const { ctx, peer } = this;
    const user = await ctx.access.authenticate({ username, password }, peer);
    const connection = await ctx.connect({
      protocol: 'Line',
      peer,
      user,
      vhost: '/',
      client: this,
    });
    this.connection = connection;
    this.stream.on('drain', () => connection.drained());
    return connection.openSession();
  }

  /** The session checks permissions and limits, and runs the hooks. */
  private async runCommand(session: Session, [verb, queue, ...words]: string[]): Promise<void> {
    if (!queue || (verb !== 'PUB' && verb !== 'SUB')) throw new Error('expected PUB or SUB queue');
    await session.topology.declareQueue({ name: queue, durable: true });
    if (verb === 'PUB') return this.publish(session, queue, words.join(' '));
    await session.consume(queue, {
      noAck: true,
      deliver: ({ message }) => {
        this.stream.write(`MSG ${queue} ${JSON.stringify(message.body.toString())}\n`);
      },
    });
  }

  private publish(session: Session, routingKey: string, body: string): Promise<void> {
    const message = this.ctx.message({ routingKey, body, properties: { deliveryMode: 2 } });
    return new Promise((resolve, reject) => {
      const confirm = (error?: Error): void => (error ? reject(error) : resolve());
      session.publish(message, { confirm })?.catch(reject);
    });
  }
}

export default {
  name: 'line-protocol',
  description: 'A text protocol with three commands',
  setup(ctx) {
    ctx.protocol('line', {
      port: 5670,
      accept: (stream, peer) => void new LineClient(ctx, stream, peer).run(),
    });
  },
} satisfies Plugin;
