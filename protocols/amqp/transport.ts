import type { Duplex } from 'node:stream';
import { GetLimiter, type Peer } from 'warrenmq';
import {
  BaseTransport,
  type BaseTransportEvents,
  type TransportContext,
} from './base-transport.js';
import { BulkReads } from './bulk-reads.js';
import { FrameReader, type FrameSink } from './frame-reader.js';
import { FrameWriter } from './frame-writer.js';

const PROTOCOL_HEADER = Buffer.from('AMQP\x00\x00\x09\x01', 'latin1');

/** Old clients announce 0-9 or 0-8, and go on to speak 0-9-1. */
const accepted = new Set(['00000901', '01010009', '01010800', '01010901']);

/** Why the first eight bytes of a connection cannot be served, or `undefined` if they can. */
function refusalOf(header: Buffer): string | undefined {
  if (header[0] === 0x16) return 'the client speaks TLS, and this port does not';
  if (header.toString('latin1', 0, 4) !== 'AMQP') return 'the client does not speak AMQP';
  const version = header.toString('hex', 4);
  if (accepted.has(version)) return undefined;
  return version.endsWith('010000')
    ? "the client speaks AMQP 1.0, and the plugin 'amqp10' is off"
    : `the AMQP version ${[...header.subarray(4)].join('.')} is not supported`;
}

/** The size of Node's reads. A full one suggests that more is waiting in the socket. */
const FULL_CHUNK = 64 * 1024;
/** After this many direct reads, other clients get a turn. */
const DIRECT_READS_PER_TURN = 8;
/** A chunk with this many frames has small messages. */
const MIN_FRAMES_FOR_BULK = 8;
const BULKS_PER_CHUNK = 4;
const MAX_RUNNING_GETS = 4;

export interface TransportEvents extends BaseTransportEvents, FrameSink {
  /** The protocol header has arrived. If it is refused, the client has been sent ours. */
  headerReceived(refusal: string | undefined): void;
}

/** A client's stream as frames in both directions, with the protocol header and heartbeats. */
export class Transport extends BaseTransport<TransportEvents> {
  readonly writer: FrameWriter;
  readonly gets: GetLimiter;
  private readonly reader: FrameReader;
  private readonly bulks: BulkReads;
  /** The bytes of the protocol header so far, until it is whole. */
  private header: Buffer | undefined = Buffer.alloc(0);
  /** What has arrived, and has not been cut into frames yet. */
  private unread: Buffer | undefined;
  private directReads = 0;

  constructor(
    ctx: TransportContext,
    stream: Duplex,
    peer: Peer,
    frameMax: number,
    events: TransportEvents,
  ) {
    super(ctx, stream, peer, events);
    this.gets = new GetLimiter(this.outbox, MAX_RUNNING_GETS);
    this.writer = new FrameWriter(this.outbox, frameMax);
    this.reader = new FrameReader(events, frameMax);
    this.bulks = new BulkReads(this.direct, ctx.memory);
  }

  set frameMax(size: number) {
    this.reader.frameMax = this.writer.frameMax = size;
  }

  /** Two heartbeats are sent in each time-out, and the client may be silent for two time-outs. */
  startHeartbeats(timeoutMs: number, missed: () => void): void {
    this.sendHeartbeats(timeoutMs / 2);
    this.expectHeartbeats(2 * timeoutMs, missed);
  }

  protected override disconnected(): void {
    this.gets.disconnect();
    this.bulks.release();
    super.disconnected();
  }

  push(chunk: Buffer): void {
    this.unread = this.unread ? Buffer.concat([this.unread, chunk]) : chunk;
  }

  read(): void {
    const chunk = this.unread;
    if (!chunk) return;
    this.readFrames(chunk);
    if (chunk.length !== FULL_CHUNK) return;
    this.readDirectly();
    this.readBulks();
  }

  protected flushDeferred(): void {
    this.writer.flushDeferred();
  }

  override drained(): void {
    this.gets.startWaiting();
    super.drained();
  }

  private readFrames(chunk: Buffer): void {
    const reached = this.reader.read(chunk, this.header ? this.readHeader(this.header, chunk) : 0);
    this.unread = reached < chunk.length ? chunk.subarray(reached) : undefined;
    if (!this.unread) this.bulks.release();
    this.pauseIfBackedUp();
  }

  /** Reads the frames of a large body from the socket straight into their message. */
  private readDirectly(): void {
    const { inbox } = this;
    while (!inbox.paused) {
      const next = this.reader.finishBody(this.direct);
      if (!next) return;
      this.readFrames(next);
      if (++this.directReads % DIRECT_READS_PER_TURN === 0) setImmediate(inbox.pause());
    }
  }

  private readBulks(): void {
    for (let left = BULKS_PER_CHUNK; left > 0 && !this.inbox.paused; left--) {
      const bulk = this.reader.lastFrameCount >= MIN_FRAMES_FOR_BULK && this.bulks.next();
      if (!bulk) return;
      this.readFrames(bulk);
    }
  }

  /** Takes the protocol header, and returns where the chunk's frames start. */
  private readHeader(earlier: Buffer, chunk: Buffer): number {
    const taken = chunk.subarray(0, PROTOCOL_HEADER.length - earlier.length);
    this.header = Buffer.concat([earlier, taken]);
    if (this.header.length < PROTOCOL_HEADER.length) return chunk.length;
    const refusal = refusalOf(this.header);
    this.header = undefined;
    if (refusal) this.outbox.write(PROTOCOL_HEADER);
    this.events.headerReceived(refusal);
    return refusal ? chunk.length : taken.length;
  }
}
