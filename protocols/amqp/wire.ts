import type { Duplex } from 'node:stream';
import { Outbox, type Peer } from 'warrenmq';
import { DirectReads } from './direct-reads.js';
import { FrameDispatch } from './frame-dispatch.js';
import { FrameReader } from './frame-reader.js';
import { FrameWriter } from './frame-writer.js';
import { Intake } from './intake.js';
import type { Method } from './methods.js';
import type { Options } from './options.js';
import { PROTOCOL_HEADER, refusalOf } from './protocol-header.js';

/** A client that leaves this much of its replies unread is not listened to until it catches up. */
const MOST_UNREAD = 64 * 1024 * 1024;

export interface WireEvents {
  /** The protocol header has come. If it cannot be served, the client has been sent ours. */
  greeted(refusal: string | undefined): void;
  /** A method of channel 0. */
  control(method: Method): void;
  /** Reading has thrown. The frames' boundaries are lost, so nothing more is read. */
  broken(thrown: unknown): void;
  /** The stream has closed, and all that it brought has been read. */
  ended(): void;
  beforeFlush(): void;
  drained(): void;
}

/** A client's stream as frames, in both directions. */
export class Wire {
  readonly outbox: Outbox;
  readonly writer: FrameWriter;
  readonly intake: Intake;
  readonly dispatch: FrameDispatch;
  /** While set, whatever arrives is dropped. */
  deaf = false;
  private readonly reader: FrameReader;
  private readonly direct: DirectReads;
  /** The protocol header, until it is whole. */
  private greeting: Buffer | undefined = Buffer.alloc(0);

  constructor(
    private readonly stream: Duplex,
    { frameMax, tableNesting }: Options,
    private readonly events: WireEvents,
  ) {
    this.outbox = new Outbox(stream, {
      beforeFlush: events.beforeFlush,
      drained: () => {
        this.intake.hold('unread', false);
        events.drained();
      },
    });
    this.writer = new FrameWriter(this.outbox, frameMax);
    this.intake = new Intake(stream, this);
    this.dispatch = new FrameDispatch(this.intake, tableNesting, events.control);
    this.reader = new FrameReader(this.dispatch, frameMax);
    this.direct = new DirectReads(stream);
  }

  set frameMax(size: number) {
    this.reader.frameMax = this.writer.frameMax = size;
  }

  /** The peer, with the bytes that are read past its stream counted in. */
  counted(peer: Peer): Peer {
    if (!peer.transferred) return peer;
    const transferred: Peer['transferred'] = () => {
      const { received, sent } = peer.transferred!();
      return { received: received + this.direct.bytesRead, sent };
    };
    return { ...peer, transferred };
  }

  read(chunk: Buffer): number {
    if (this.deaf) return chunk.length;
    try {
      const reached = this.reader.read(chunk, this.greeting ? this.greet(this.greeting, chunk) : 0);
      if (this.stream.writableLength > MOST_UNREAD) this.intake.hold('unread', true);
      return reached;
    } catch (thrown) {
      this.deaf = true;
      this.events.broken(thrown);
      return chunk.length;
    }
  }

  pull(): Buffer | undefined {
    return this.deaf ? undefined : this.reader.finishBody(this.direct);
  }

  ended(): void {
    this.events.ended();
  }

  /** Takes the protocol header, and returns where the chunk's frames start. */
  private greet(earlier: Buffer, chunk: Buffer): number {
    const taken = chunk.subarray(0, PROTOCOL_HEADER.length - earlier.length);
    this.greeting = Buffer.concat([earlier, taken]);
    if (this.greeting.length < PROTOCOL_HEADER.length) return chunk.length;
    const refusal = refusalOf(this.greeting);
    this.greeting = undefined;
    if (refusal) this.outbox.write(PROTOCOL_HEADER);
    this.events.greeted(refusal);
    return refusal ? chunk.length : taken.length;
  }
}
