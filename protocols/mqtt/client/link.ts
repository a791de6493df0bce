import type { Duplex } from 'node:stream';
import {
  type BrokerError,
  type Client,
  type JsonObject,
  Outbox,
  type Peer,
  type Session,
} from 'warrenmq';
import type { Service } from '../service.js';
import { readConnect, readProtocol } from '../wire/connect.js';
import type { Framer } from '../wire/framer.js';
import { Header } from '../wire/header.js';
import { dismissal, Reason, Refusal, violation } from '../wire/reasons.js';
import { Writer } from '../wire/writer.js';
import type { Conversation } from './conversation.js';
import { handshake, packetLimit } from './handshake.js';
import { Inbox, type InboxEvents } from './inbox.js';
import { Watchdog } from './watchdog.js';

/** A client that leaves this much unread is not read from, as its answers would pile up. */
const MOST_UNREAD = 32 * 1024 * 1024;

/** One network connection: it takes a CONNECT, watches for silence, and hangs up. */
export class Link implements Client, InboxEvents {
  readonly writer: Writer;
  conversation: Conversation | undefined;
  open = true;
  private readonly inbox: Inbox;
  private readonly watchdog: Watchdog;
  /** In seconds, and 0 for none. Absent until the CONNACK. */
  private keepAlive: number | undefined;
  private alarmed = false;
  private whenDrained: (() => void)[] | undefined;

  constructor(
    readonly service: Service,
    private readonly stream: Duplex,
    readonly peer: Peer,
  ) {
    const { monotonicClock, node } = service.ctx;
    this.writer = new Writer(new Outbox(stream, this));
    this.watchdog = new Watchdog(monotonicClock, this);
    this.watchdog.allow(node.limits.handshakeTimeout);
    this.inbox = new Inbox(stream, this);
    stream.on('end', () => this.inbox.exhaust());
    stream.on('close', () => {
      this.inbox.exhaust();
      // Packets that have arrived are still handled, unless the client or an alarm is awaited.
      if (this.whenDrained?.length || this.alarmed) this.close();
    });
  }

  get congested(): boolean {
    return this.writer.outbox.congested || !this.stream.writable;
  }

  /** How long the client may be silent, in milliseconds. */
  private get patience(): number {
    return this.keepAlive ? this.keepAlive * 1500 : Infinity;
  }

  blocked(reason?: string): void {
    this.alarmed = reason !== undefined;
    if (this.alarmed && this.stream.destroyed) this.close();
  }

  describe(session?: Session): JsonObject {
    return session ? {} : { timeout: this.keepAlive ?? 0 };
  }

  /** The CONNACK has been sent. */
  accepted(keepAlive: number): void {
    this.keepAlive = keepAlive;
    this.inbox.framer.limit = packetLimit(this.service);
  }

  drained(): void {
    for (const resolve of this.whenDrained?.splice(0) ?? []) resolve();
    this.conversation?.connection.drained();
  }

  /** Resolves with true once the client takes more, or with false once it has gone. */
  async writable(): Promise<boolean> {
    if (!this.stream.writable) this.close();
    if (this.open && this.congested) {
      this.watchdog.allow(this.patience);
      this.whenDrained ??= [];
      await new Promise<void>((resolve) => this.whenDrained!.push(resolve));
    }
    return this.open;
  }

  closed(reason: BrokerError): void {
    this.fail(dismissal(reason));
  }

  timedOut(): void {
    const what = this.keepAlive === undefined ? 'did not log in' : 'was silent';
    this.fail(new Refusal(Reason.keepAliveTimeout, `the client ${what} for too long`));
  }

  /** Tells the client what went wrong, as far as its version can, and hangs up. */
  fail(thrown: unknown): void {
    if (!this.open) return;
    const { writer, peer } = this;
    const refusal = Refusal.from(thrown);
    const { reason, message, cause } = refusal;
    const who = { peer: `${peer.address}:${peer.port}`, client: this.conversation?.state.clientId };
    const err = reason === Reason.unspecified ? cause : undefined;
    const routine = reason === Reason.shuttingDown || reason === Reason.sessionTakenOver;
    this.service.ctx.log[routine ? 'debug' : 'warn']({ ...who, err }, `closing: ${message}`);
    if (this.keepAlive === undefined) writer.refuse(refusal);
    else writer.disconnect(refusal);
    this.close();
  }

  close(): void {
    if (!this.open) return;
    this.open = false;
    this.watchdog.stop();
    this.writer.outbox.end();
    this.conversation?.end();
    for (const resolve of this.whenDrained?.splice(0) ?? []) resolve();
  }

  packet(packet: Framer): Promise<void> | undefined {
    if (this.conversation) return this.conversation.receive(packet);
    if (packet.header !== Header.connect) throw violation('the first packet must be a CONNECT');
    const { version, bridge } = readProtocol(packet);
    this.writer.version = version;
    return handshake(this, readConnect(packet, version, bridge));
  }

  caughtUp(): Promise<boolean> | undefined {
    if (this.keepAlive === undefined) return undefined;
    const midPacket = this.inbox.framer.pending > 0;
    const stall = midPacket ? this.service.options.stallTimeout * 1000 : Infinity;
    this.watchdog.allow(Math.min(this.patience, stall));
    return this.stream.writableLength > MOST_UNREAD ? this.writable() : undefined;
  }

  /** The client is to blame for the silence only if it is not reading. */
  paused(): void {
    if (this.keepAlive !== undefined && !this.whenDrained?.length) this.watchdog.allow(Infinity);
  }
}
