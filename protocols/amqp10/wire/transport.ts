import type { Duplex } from 'node:stream';
import type { Peer } from 'warrenmq';
import { BaseTransport, type BaseTransportEvents, type TransportContext } from '../../amqp/api.js';
import type { AmqpError } from './errors.js';
import { FrameReader } from './frame-reader.js';
import { FrameWriter } from './frame-writer.js';

export interface TransportEvents extends BaseTransportEvents {
  /** Whether the next eight bytes are a protocol header, and not a frame. */
  readonly expectsHeader: boolean;
  header(header: Buffer): void;
  /** A frame with a body has arrived. Nothing more is read until the promise, if any, resolves. */
  frame(frame: FrameReader): Promise<unknown> | undefined;
  /** Closes the connection with an error. */
  fail(error: AmqpError): void;
}

/** Something that gathers frames during a turn of the event loop. */
interface Batch {
  flush(): void;
}

/** A client's stream as frames in both directions, with the protocol headers. */
export class Transport extends BaseTransport<TransportEvents> {
  readonly writer: FrameWriter;
  private readonly reader: FrameReader;
  private readonly batches: Batch[] = [];

  constructor(
    ctx: TransportContext,
    stream: Duplex,
    peer: Peer,
    maxFrameSize: number,
    events: TransportEvents,
  ) {
    super(ctx, stream, peer, events);
    this.writer = new FrameWriter(this.outbox, (error) => events.fail(error));
    this.reader = new FrameReader(maxFrameSize, this.direct);
  }

  /** Flushes the batch at the end of this turn of the event loop. */
  defer(batch: Batch): void {
    this.batches.push(batch);
    this.outbox.schedule();
  }

  push(chunk: Buffer): void {
    this.reader.push(chunk);
  }

  read(): void {
    const { inbox, reader, events } = this;
    while (!inbox.paused) {
      if (events.expectsHeader) {
        const header = reader.header();
        if (!header) break;
        events.header(header);
      } else if (reader.next()) {
        if (reader.end > reader.start) inbox.waitFor(events.frame(reader));
        inbox.pace(reader.end - reader.start);
      } else break;
    }
    this.pauseIfBackedUp();
  }

  protected flushDeferred(): void {
    while (this.batches.length > 0) this.batches.pop()!.flush();
  }
}
