import { type Message, Ring } from 'warrenmq';
import { runCommand } from './commands.js';
import { ContentAssembler, type ContentSink } from './content.js';
import { AmqpError } from './errors.js';
import { readLong } from './frames.js';
import type { Link } from './link.js';
import { decodeMethod, readLongLong } from './method-codec.js';
import { ACK, type Method, PUBLISH } from './methods.js';
import { OpenChannel } from './open-channel.js';

interface Step {
  readonly method: number;
  readonly bytes: number;
  run(): undefined | Promise<void>;
}

/** What a command costs while it waits, besides its bytes. */
const STEP_COST = 200;

/**
 * One channel number: it opens, closes, and runs its commands in order. While one of them waits,
 * for the disk say, later ones are set aside and the connection's other channels carry on.
 */
export class Channel implements ContentSink {
  readonly content: ContentAssembler;
  /** A command is under way. */
  busy = false;
  /** The broker has sent `channel.close`, and ignores all but the answer. */
  closing = false;
  open: OpenChannel | undefined;
  private readonly backlog = new Ring<Step>();

  constructor(
    private readonly link: Link,
    readonly number: number,
  ) {
    this.content = new ContentAssembler(this, link);
  }

  method(data: Buffer, start: number, end: number): void {
    if (this.content.expects !== 'method') throw this.content.unexpected();
    const id = readLong(data, start);
    if (id === PUBLISH) {
      if (!this.closing) this.content.publish(data, start, end);
    } else if (id === ACK && end - start === 13 && this.open && !this.busy) {
      try {
        this.open.work.settle(readLongLong(data, start + 4), 'ack', (data[end - 1]! & 1) === 1);
      } catch (error) {
        this.fail(error, ACK);
      }
    } else {
      const method = decodeMethod(data, start, end, this.link.options.tableNesting);
      this.submit({ method: id, bytes: end - start, run: () => this.command(method) });
    }
  }

  published(message: Message, mandatory: boolean): void {
    if (this.busy || !this.open) {
      const run = (): undefined | Promise<void> => this.expectOpen()?.publish(message, mandatory);
      this.submit({ method: PUBLISH, bytes: message.end - message.start, run });
      return;
    }
    try {
      const waiting = this.open.publish(message, mandatory);
      if (waiting) this.await(waiting, PUBLISH);
    } catch (error) {
      this.fail(error, PUBLISH);
    }
  }

  refused(error: unknown): void {
    const run = (): undefined => {
      if (this.expectOpen()) throw error;
    };
    this.submit({ method: PUBLISH, bytes: 0, run });
  }

  /** The connection is over. */
  abandon(): void {
    this.closing = true;
    this.backlog.retain(() => false);
    void this.end();
  }

  private command(method: Method): undefined | Promise<void> {
    const { writer, connection } = this.link;
    if (method.name === 'channel.open' && !this.closing) {
      if (this.open) throw new AmqpError('CHANNEL_ERROR', "second 'channel.open' seen");
      this.open = new OpenChannel(this.link, connection.openSession(this.number));
      writer.method(this.number, 'channel.open-ok', { id: Buffer.alloc(0) });
    } else if (method.name === 'channel.close' && (this.closing || this.expectOpen())) {
      return this.end().then(() => writer.method(this.number, 'channel.close-ok', {}));
    } else if (method.name === 'channel.close-ok' && this.closing) {
      this.closing = false;
    } else {
      const open = this.expectOpen();
      return open && runCommand(open, method);
    }
    return undefined;
  }

  /** The open channel, or nothing while it is closing. */
  private expectOpen(): OpenChannel | undefined {
    if (this.open || this.closing) return this.open;
    throw new AmqpError('CHANNEL_ERROR', "expected 'channel.open'");
  }

  private submit(step: Step): void {
    this.backlog.push(step);
    this.link.backlogged(step.bytes + STEP_COST);
    if (!this.busy) this.proceed();
  }

  private proceed(): void {
    while (!this.busy && this.backlog.length > 0) {
      const step = this.backlog.shift()!;
      this.link.backlogged(-step.bytes - STEP_COST);
      try {
        const waiting = step.run();
        if (waiting) this.await(waiting, step.method);
      } catch (error) {
        this.fail(error, step.method);
      }
    }
    if (!this.busy) this.link.idle(this.number, !this.open && !this.closing);
  }

  private await(waiting: Promise<void>, method: number): void {
    this.busy = true;
    void waiting
      .catch((error) => this.fail(error, method))
      .then(() => {
        this.busy = false;
        this.proceed();
      });
  }

  fail(thrown: unknown, method: number): void {
    const error = AmqpError.from(thrown, method);
    if (this.closing) return;
    if (error.hard) {
      this.link.fail(error);
      return;
    }
    const { link, number } = this;
    link.log.info({ connection: link.connection.name, channel: number }, error.message);
    this.closing = true;
    this.content.reset();
    void this.end();
    link.writer.method(number, 'channel.close', error.close);
  }

  private async end(): Promise<void> {
    const { open } = this;
    this.open = undefined;
    await open?.close().catch((err) => this.link.log.error({ err }, 'a channel failed to close'));
  }
}
