import { Message } from 'warrenmq';
import type { Entry, Journal } from './journal.js';

const NO_MESSAGE = Message.create({});

/** A QoS 2 message on its way to the client. */
export interface Qos2Delivery {
  /** Absent once the client has it, and only PUBCOMP is awaited. */
  readonly publish?: { readonly message: Message; readonly flags: number; readonly ids: Buffer };
  readonly position: number | undefined;
  /** How many unacknowledged QoS 1 messages had been sent before it, when its connection ended. */
  qos1Before?: number;
}

/** The unfinished QoS 2 exchanges of a session, by packet id. */
export class Qos2State {
  /** Messages from the client that have been published, with their positions in the journal. */
  readonly received = new Map<number, number | undefined>();
  readonly deliveries = new Map<number, Qos2Delivery>();

  /** A session that ends with its connection has no journal. */
  constructor(
    private readonly session: string,
    private readonly journal: Journal | undefined,
  ) {}

  /**
   * Whether the journal and the queues are written atomically. In a cluster they are not, so a
   * message is stored in its new place first. A failover may then repeat it, but never loses it.
   */
  get atomicWithQueues(): boolean {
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

  /** Moves a message from its queue to the session. `settle` removes it from the queue. */
  send(packetId: number, publish: Required<Qos2Delivery>['publish'], settle: () => void): void {
    const { message, flags, ids } = publish;
    this.atomically(() => {
      const entry = { kind: 'sent', session: this.session, packetId, flags, ids } as const;
      this.deliveries.set(packetId, { publish, position: this.journal?.append(entry, message) });
      if (this.atomicWithQueues) settle();
      else this.whenDurable((error) => error || settle());
    });
  }

  /** The client has the message, which must never be sent again. */
  release(packetId: number): void {
    this.atomically(() => {
      const entry = { kind: 'released', session: this.session, packetId } as const;
      this.remove(this.deliveries.get(packetId)?.position);
      this.deliveries.set(packetId, { position: this.journal?.append(entry, NO_MESSAGE) });
    });
  }

  complete(packetId: number): void {
    this.remove(this.deliveries.get(packetId)?.position);
    this.deliveries.delete(packetId);
  }

  /** The client is told of each step only once a crash cannot undo it. */
  whenDurable(then: (error?: Error) => void): void {
    if (this.journal) this.journal.whenDurable(then);
    else then();
  }

  restore(entry: Extract<Entry, { packetId: number }>, message: Message, position: number): void {
    if (entry.kind === 'sent') {
      const publish = { message: message.retained(), flags: entry.flags, ids: entry.ids };
      this.deliveries.set(entry.packetId, { publish, position });
    } else if (entry.kind === 'released') this.deliveries.set(entry.packetId, { position });
    else this.received.set(entry.packetId, position);
  }

  clear(): void {
    for (const packetId of this.received.keys()) this.free(packetId);
    for (const packetId of this.deliveries.keys()) this.complete(packetId);
  }

  private remove(position: number | undefined): void {
    if (position !== undefined) this.journal?.ledger.remove(position);
  }

  private atomically(work: () => void): void {
    if (this.journal) this.journal.ledger.atomically(work);
    else work();
  }
}
