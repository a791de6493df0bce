import type { BrokerError, Connection, JsonObject, Limits, Logger } from 'warrenmq';
import { Channel } from './channel.js';
import type { Confirms } from './confirms.js';
import type { ContentAssembler } from './content.js';
import { AmqpError } from './errors.js';
import type { FrameWriter } from './frame-writer.js';
import { HEADER, METHOD } from './frames.js';
import type { Handshake } from './handshake.js';
import type { Intake } from './intake.js';
import type { Link } from './link.js';
import type { Options } from './options.js';
import type { WholePublish } from './whole-publish.js';

/** The bytes of commands that may wait before the socket is left unread. */
const MOST_BACKLOG = 256 * 1024;

export interface Surroundings {
  readonly writer: FrameWriter;
  readonly intake: Intake;
  readonly handshake: Handshake;
  readonly limits: Limits;
  readonly options: Options;
  readonly log: Logger;
  fail(error: AmqpError): void;
}

/** The channels of an open connection: it hands each its frames, and keeps what they share. */
export class Channels implements Link {
  readonly writer: FrameWriter;
  readonly limits: Limits;
  readonly options: Options;
  readonly log: Logger;
  unfinished = 0;
  /** What takes the body frame that is under way. */
  receiver: ContentAssembler | undefined;
  private readonly channels = new Map<number, Channel>();
  /** Frames come in runs for one channel, which spares most of them the look-up. */
  private recent: Channel | undefined;
  private readonly confirming: Confirms[] = [];
  private backlog = 0;
  private whenIdle: (() => void) | undefined;

  constructor(
    readonly connection: Connection,
    private readonly around: Surroundings,
  ) {
    this.writer = around.writer;
    this.limits = around.limits;
    this.options = around.options;
    this.log = around.log;
  }

  frame(type: number, number: number, data: Buffer, start: number, end: number): void {
    const channel = this.find(number) ?? this.add(number);
    if (type === METHOD) channel.method(data, start, end);
    else if (type === HEADER && !channel.closing) channel.content.header(data, start, end);
  }

  bodyStart(number: number, size: number): void {
    const channel = this.find(number) ?? this.add(number);
    this.receiver = channel.closing ? undefined : channel.content;
    this.receiver?.bodyStart(size);
  }

  wholePublish(number: number, data: Buffer, whole: WholePublish): boolean {
    const channel = this.find(number);
    return channel !== undefined && !channel.closing && channel.content.whole(data, whole);
  }

  describe(number: number): JsonObject | undefined {
    return this.channels.get(number)?.open?.describe();
  }

  close(number: number, reason: BrokerError): void {
    this.channels.get(number)?.fail(reason, 0);
  }

  /** Calls back once every command that has been received has been carried out. */
  finish(done: () => void): void {
    this.whenIdle = done;
    if ([...this.channels.values()].some((channel) => channel.busy)) return;
    this.whenIdle = undefined;
    done();
  }

  abandon(): void {
    this.whenIdle = undefined;
    for (const channel of this.channels.values()) channel.abandon();
    this.channels.clear();
    this.recent = undefined;
  }

  flushConfirms(): void {
    while (this.confirming.length > 0) this.confirming.pop()!.flush();
  }

  can(capability: string): boolean {
    return this.around.handshake.can(capability);
  }

  due(confirms: Confirms): void {
    this.confirming.push(confirms);
    this.writer.outbox.schedule();
  }

  fail(error: AmqpError): void {
    this.around.fail(error);
  }

  backlogged(bytes: number): void {
    const wasFull = this.backlog > MOST_BACKLOG;
    this.backlog += bytes;
    if (wasFull !== this.backlog > MOST_BACKLOG) this.around.intake.hold('backlog', !wasFull);
  }

  idle(number: number, closed: boolean): void {
    if (closed) {
      this.channels.delete(number);
      this.recent = undefined;
    }
    if (this.whenIdle) this.finish(this.whenIdle);
  }

  private find(number: number): Channel | undefined {
    if (this.recent?.number !== number) this.recent = this.channels.get(number);
    return this.recent;
  }

  private add(number: number): Channel {
    const { channelMax } = this.around.handshake.tuning;
    if (this.channels.size >= channelMax) {
      const opened = `number of channels opened (${this.channels.size})`;
      throw new AmqpError(
        'NOT_ALLOWED',
        `${opened} has reached the negotiated channel_max (${channelMax})`,
      );
    }
    const channel = new Channel(this, number);
    this.channels.set(number, channel);
    return channel;
  }
}
