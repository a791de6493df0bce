import { type JsonObject, type Logger, type Message, Ring } from 'warrenmq';
import type { ChannelSession } from './channel-session.js';
import { ContentAssembler, type ContentLimits, type ContentSink } from './content.js';
import { AmqpError } from './errors.js';
import type { FrameWriter } from './frame-writer.js';
import { readLong } from './frames.js';
import { decodeMethod, readLongLong } from './method-codec.js';
import { ACK, type Method, PUBLISH } from './methods.js';

export interface ChannelOwner {
  openSession(number: number): ChannelSession;
  /** A command has failed. If the error is hard, the owner closes the connection. */
  channelFailed(number: number, error: AmqpError): void;
  /** A channel's backlog has grown by this many bytes or, if negative, has shrunk. */
  backlogChanged(bytes: number): void;
  /** A channel has nothing left to do. If it is closed, its number is free again. */
  channelIdle(number: number, closed: boolean): void;
}

interface Command {
  readonly methodId: number;
  readonly bytes: number;
  run(): undefined | Promise<void>;
}

/** The memory that a waiting command takes, besides the bytes of its frames. */
const COMMAND_OVERHEAD_BYTES = 200;

/**
 * One channel number: it opens, closes, and runs its commands in order. While a command waits, as
 * for the disk, later ones go into the backlog and the connection's other channels carry on.
 */
export class Channel implements ContentSink {
  readonly content: ContentAssembler;
  /** A command is under way. */
  busy = false;
  /** The broker has sent `channel.close`, and ignores everything but the answer. */
  closing = false;
  /** Set while the channel is open. */
  private session: ChannelSession | undefined;
  private readonly backlog = new Ring<Command>();

  constructor(
    readonly number: number,
    private readonly owner: ChannelOwner,
    private readonly writer: FrameWriter,
    private readonly limits: ContentLimits,
    private readonly log: Logger,
  ) {
    this.content = new ContentAssembler(this, limits);
  }

  /** Publishes and acks are the common methods, so they skip the decoder and the backlog. */
  method(data: Buffer, start: number, end: number): void {
    if (this.content.expects !== 'method') throw this.content.unexpected();
    const id = readLong(data, start);
    if (id === PUBLISH) {
      if (!this.closing) this.content.publish(data, start, end);
    } else if (id === ACK && end - start === 13 && this.session && !this.busy) {
      try {
        this.session.ack(readLongLong(data, start + 4), (data[end - 1]! & 1) === 1);
      } catch (error) {
        this.fail(error, ACK);
      }
    } else {
      const method = decodeMethod(data, start, end, this.limits.tableNesting);
      this.submit({ methodId: id, bytes: end - start, run: () => this.execute(method) });
    }
  }

  published(message: Message, mandatory: boolean): void {
    if (this.busy || !this.session) {
      const run = (): undefined | Promise<void> => this.expectOpen()?.publish(message, mandatory);
      this.submit({ methodId: PUBLISH, bytes: message.end - message.start, run });
      return;
    }
    try {
      const pending = this.session.publish(message, mandatory);
      if (pending) this.waitFor(pending, PUBLISH);
    } catch (error) {
      this.fail(error, PUBLISH);
    }
  }

  refused(error: unknown): void {
    const run = (): undefined => {
      if (this.expectOpen()) throw error;
    };
    this.submit({ methodId: PUBLISH, bytes: 0, run });
  }

  afterPublishing(done: () => void): void {
    const run = (): undefined => void done();
    if (this.busy) this.submit({ methodId: PUBLISH, bytes: 0, run });
    else done();
  }

  describe(): JsonObject | undefined {
    return this.session?.describe();
  }

  /** Closes the channel with an error. A hard error closes the connection instead. */
  fail(thrown: unknown, methodId: number): void {
    if (this.closing) return;
    const error = AmqpError.from(thrown, methodId);
    this.owner.channelFailed(this.number, error);
    if (error.hard) return;
    this.closing = true;
    this.content.reset();
    void this.closeSession();
    this.writer.method(this.number, 'channel.close', error.close);
  }

  /** The connection is over. */
  abandon(): void {
    this.closing = true;
    this.backlog.retain(() => false);
    this.content.reset();
    void this.closeSession();
  }

  private submit(command: Command): void {
    this.backlog.push(command);
    this.owner.backlogChanged(command.bytes + COMMAND_OVERHEAD_BYTES);
    if (!this.busy) this.runBacklog();
  }

  private runBacklog(): void {
    while (!this.busy && this.backlog.length > 0) {
      const command = this.backlog.shift()!;
      this.owner.backlogChanged(-command.bytes - COMMAND_OVERHEAD_BYTES);
      try {
        const pending = command.run();
        if (pending) this.waitFor(pending, command.methodId);
      } catch (error) {
        this.fail(error, command.methodId);
      }
    }
    if (!this.busy) this.owner.channelIdle(this.number, !this.session && !this.closing);
  }

  private waitFor(pending: Promise<void>, methodId: number): void {
    this.busy = true;
    void pending
      .catch((error) => this.fail(error, methodId))
      .then(() => {
        this.busy = false;
        this.runBacklog();
      });
  }

  private execute(method: Method): undefined | Promise<void> {
    const { writer, number } = this;
    if (method.name === 'channel.open' && !this.closing) {
      if (this.session) throw new AmqpError('CHANNEL_ERROR', "second 'channel.open' seen");
      this.session = this.owner.openSession(number);
      writer.method(number, 'channel.open-ok', { id: Buffer.alloc(0) });
    } else if (method.name === 'channel.close' && (this.closing || this.expectOpen())) {
      return this.closeSession().then(() => writer.method(number, 'channel.close-ok', {}));
    } else if (method.name === 'channel.close-ok' && this.closing) {
      this.closing = false;
    } else {
      return this.expectOpen()?.execute(method);
    }
    return undefined;
  }

  /** The session, or nothing while the channel is closing. Throws if it was never opened. */
  private expectOpen(): ChannelSession | undefined {
    if (this.session || this.closing) return this.session;
    throw new AmqpError('CHANNEL_ERROR', "expected 'channel.open'");
  }

  private async closeSession(): Promise<void> {
    const { session } = this;
    this.session = undefined;
    await session?.close().catch((err) => this.log.error({ err }, 'a channel failed to close'));
  }
}
