import type { Duplex } from 'node:stream';
import {
  DirectReads,
  IdleTimer,
  Inbox,
  type InboxReader,
  Outbox,
  type Peer,
  type PluginContext,
} from 'warrenmq';
import { realTime } from './real-time.js';

/** How long a close waits for the client's answer. */
const CLOSE_TIMEOUT_MS = 3000;

export type TransportContext = Pick<PluginContext, 'log' | 'memory' | 'node'>;

export interface BaseTransportEvents {
  /** Reading has thrown. The frame boundaries are lost, so nothing more is read. */
  readFailed(thrown: unknown): void;
  /** The client has stopped sending, and all that it sent has been read. */
  inputEnded(): void;
  /** The outbox is no longer congested. */
  drained(): void;
  /** Nothing more is read. What is written during this call is still sent. */
  hungUp(): void;
}

/**
 * What AMQP 0-9-1 and 1.0 do alike with a client's stream: heartbeats in both directions, pausing a
 * client that does not read its replies, and hanging up. A subclass reads and writes the frames.
 */
export abstract class BaseTransport<Events extends BaseTransportEvents> implements InboxReader {
  readonly inbox: Inbox;
  readonly outbox: Outbox;
  readonly direct: DirectReads;
  abstract readonly writer: { heartbeat(): void };
  private resumeReading: (() => void) | undefined;
  private sendTimer: IdleTimer | undefined;
  private receiveTimer: IdleTimer | undefined;
  private receiveTimeoutMs = 0;
  /** Ends a handshake or a close that takes too long. */
  private deadline: NodeJS.Timeout | undefined;
  private hasHungUp = false;

  constructor(
    private readonly ctx: TransportContext,
    private readonly stream: Duplex,
    private readonly peer: Peer,
    protected readonly events: Events,
  ) {
    this.inbox = new Inbox(stream, this);
    this.outbox = new Outbox(stream, this, ctx.memory);
    this.direct = new DirectReads(stream);
    this.hangUpAfter(ctx.node.limits.handshakeTimeout, 'the handshake took too long');
    stream.once('close', () => this.disconnected());
  }

  /** The client's address and port, for the log. */
  get address(): string {
    return `${this.peer.address}:${this.peer.port}`;
  }

  handshakeDone(): void {
    clearTimeout(this.deadline);
  }

  /** Tells it whether an alarm blocks the client. */
  setBlocked(blocked: boolean): void {
    this.inbox.blocked = blocked;
    if (blocked && this.stream.destroyed) this.dropBlockedMessages();
  }

  /** Hangs up in a few seconds, unless the client answers the close or hangs up first. */
  hangUpSoon(): void {
    this.hangUpAfter(CLOSE_TIMEOUT_MS);
  }

  /** `reason` is logged as a warning. */
  hangUp(reason?: string): void {
    if (this.hasHungUp) return;
    this.hasHungUp = true;
    if (reason) this.ctx.log.warn({ peer: this.address }, reason);
    this.inbox.stop();
    clearTimeout(this.deadline);
    this.events.hungUp();
    this.outbox.end();
  }

  /** Sends a heartbeat whenever nothing has been sent for this long. */
  sendHeartbeats(intervalMs: number): void {
    this.sendTimer = new IdleTimer(realTime, () => this.writer.heartbeat());
    this.sendTimer.reset(intervalMs);
  }

  /** Calls `missed` if the client sends nothing for this long. Pauses in reading do not count. */
  expectHeartbeats(timeoutMs: number, missed: () => void): void {
    this.receiveTimer = new IdleTimer(realTime, missed);
    this.receiveTimeoutMs = timeoutMs;
  }

  stopHeartbeats(): void {
    this.sendTimer?.stop();
    this.receiveTimer?.stop();
  }

  // What the inbox and the outbox report.

  abstract push(chunk: Buffer): void;

  abstract read(): void;

  caughtUp(): void {
    this.receiveTimer?.reset(this.receiveTimeoutMs);
  }

  paused(): void {
    this.receiveTimer?.reset(Infinity);
  }

  probe(): void {
    this.writer.heartbeat();
  }

  failed(thrown: unknown): void {
    this.events.readFailed(thrown);
  }

  ended(): void {
    this.events.inputEnded();
  }

  beforeFlush(): void {
    this.sendTimer?.reset();
    this.flushDeferred();
  }

  drained(): void {
    this.resumeReading?.();
    this.resumeReading = undefined;
    this.events.drained();
  }

  /** The stream has closed: nothing more is delivered, and the outbox will never drain. */
  protected disconnected(): void {
    this.outbox.congested = true;
    this.stopHeartbeats();
    this.resumeReading?.();
    // What has arrived is still carried out, however slowly, unless it waits for an alarm.
    if (this.inbox.blocked) this.dropBlockedMessages();
  }

  /** Writes what has been gathered during this turn of the event loop, such as confirms. */
  protected abstract flushDeferred(): void;

  /** Call it after reading frames. Reading goes on once the client has taken its replies. */
  protected pauseIfBackedUp(): void {
    if (this.outbox.backedUp) this.resumeReading ??= this.inbox.pause();
  }

  private dropBlockedMessages(): void {
    this.hangUp('the client hung up during an alarm; its blocked messages are dropped');
  }

  private hangUpAfter(timeoutMs: number, reason?: string): void {
    clearTimeout(this.deadline);
    this.deadline = setTimeout(() => this.hangUp(reason), timeoutMs).unref();
  }
}
