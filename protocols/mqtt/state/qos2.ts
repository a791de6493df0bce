import { Message } from 'warrenmq';
import type { Entry, Journal } from './journal.js';

const NO_MESSAGE = Message.create({});

/** A QoS 2 message on its way to the client. */
export interface Flight {
  /** Absent once the client has it, and only PUBCOMP is awaited. */
  readonly publish?: { readonly message: Message; readonly flags: number; readonly ids: Buffer };
  readonly position: number | undefined;
  /** How many unacknowledged QoS 1 messages were ahead of it when its connection ended. */
  behind?: number;
}

/** The unfinished QoS 2 exchanges of a session, by packet id. */
export class Qos2 {
  /** Messages from the client that have been published, with their positions in the journal. */
  readonly received = new Map<number, number | undefined>();
  readonly flights = new Map<number, Flight>();

  /** A session that ends with its connection has no journal. */
  constructor(
    private readonly session: string,
    private readonly journal: Journal | undefined,
  ) {}

  /**
   * Whether the journal and the queues survive a crash together. In a cluster they do not, so a
   * message is made safe first: a failover may then repeat it, and never loses it.
   */
  get inStep(): boolean {
    return !this.journal?.ledger.movable;
  }

  receive(packetId: number): void {
    const entry = { kind: 'received', session: this.session, packetId } as const;
    this.received.set(packetId, this.journal?.append(entry, NO_MESSAGE));
  }

  /** The client may use the id for another message. Returns whether it was in use. */
  free(packetId: number): boolean {
    this.remove(this.received.get(packetId));
    return this.received.delete(packetId);
  }

  /** Takes a message over from its queue, which `settle` removes it from in the same step. */
  send(packetId: number, publish: Required<Flight>['publish'], settle: () => void): void {
    const { message, flags, ids } = publish;
    this.atomically(() => {
      const entry = { kind: 'sent', session: this.session, packetId, flags, ids } as const;
      this.flights.set(packetId, { publish, position: this.journal?.append(entry, message) });
      if (this.inStep) settle();
      else this.whenDurable((error) => error || settle());
    });
  }

  /** The client has the message, which must never be sent again. */
  release(packetId: number): void {
    this.atomically(() => {
      const entry = { kind: 'released', session: this.session, packetId } as const;
      this.remove(this.flights.get(packetId)?.position);
      this.flights.set(packetId, { position: this.journal?.append(entry, NO_MESSAGE) });
    });
  }

  complete(packetId: number): void {
    this.remove(this.flights.get(packetId)?.position);
    this.flights.delete(packetId);
  }

  /** Each step is told to the client only once a crash cannot take it back. */
  whenDurable(then: (error?: Error) => void): void {
    if (this.journal) this.journal.whenDurable(then);
    else then();
  }

  restore(entry: Extract<Entry, { packetId: number }>, message: Message, position: number): void {
    if (entry.kind === 'sent') {
      const publish = { message: message.retained(), flags: entry.flags, ids: entry.ids };
      this.flights.set(entry.packetId, { publish, position });
    } else if (entry.kind === 'released') this.flights.set(entry.packetId, { position });
    else this.received.set(entry.packetId, position);
  }

  clear(): void {
    for (const packetId of this.received.keys()) this.free(packetId);
    for (const packetId of this.flights.keys()) this.complete(packetId);
  }

  private remove(position: number | undefined): void {
    if (position !== undefined) this.journal?.ledger.remove(position);
  }

  private atomically(work: () => void): void {
    if (this.journal) this.journal.ledger.atomically(work);
    else work();
  }
}
