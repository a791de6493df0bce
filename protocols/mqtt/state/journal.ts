import {
  BrokerError,
  type Ledger,
  type Message,
  type PluginContext,
  Receipt,
  type Vhost,
} from 'warrenmq';

export const FORMAT = 1;
const READ_BATCH = 128;

/** What an entry of the ledger is, which is stored as its annotation `mqttEntry`. */
export type Entry =
  | { readonly kind: 'retained' }
  | { readonly kind: 'will'; readonly session: string; readonly dueAt: number }
  // The ids of the QoS 1 messages to the client that await PUBACK, which are in the body.
  | { readonly kind: 'packetIds'; readonly session: string }
  // A QoS 2 message from the client awaits PUBREL, or one to the client awaits PUBCOMP.
  | { readonly kind: 'received' | 'released'; readonly session: string; readonly packetId: number }
  // A QoS 2 message to the client awaits PUBREC.
  | {
      readonly kind: 'sent';
      readonly session: string;
      readonly packetId: number;
      readonly flags: number;
      readonly ids: Buffer;
    };

/** MQTT's ledger in one vhost: retained messages, delayed wills, packet ids and QoS 2 state. */
export class Journal {
  readonly ledger: Ledger;
  private readonly storedPositions: number[] = [];

  constructor(
    private readonly ctx: Pick<PluginContext, 'ledger' | 'log'>,
    private readonly vhost: Vhost,
  ) {
    this.ledger = ctx.ledger(vhost, ({ position }) => this.storedPositions.push(position));
  }

  /** Returns the position of the new entry. */
  append(entry: Entry, message: Message): number {
    return this.ledger.append(withEntry(entry, message), true);
  }

  /** Calls back once everything written so far is durable, or has failed. */
  whenDurable(then: (error: BrokerError | undefined) => void): void {
    const receipt = new Receipt(({ error }) => then(error));
    this.ledger.secure(receipt);
    receipt.release();
  }

  sync(): Promise<void> {
    return this.ledger.sync();
  }

  logFailure(err: unknown): void {
    if (this.vhost.deleted) return;
    this.ctx.log.error({ err, vhost: this.vhost.name }, 'the MQTT state cannot be updated');
  }

  /** Visits, in order, the entries from before the plugin started. */
  async replay(visit: (entry: Entry, message: Message, position: number) => void): Promise<void> {
    const positions = this.storedPositions.splice(0);
    for (let first = 0; first < positions.length; first += READ_BATCH) {
      const batch = positions.slice(first, first + READ_BATCH);
      for (const [index, message] of (await this.ledger.read(batch)).entries()) {
        if (message) visit(entryOf(message), message, batch[index]!);
        else this.ledger.remove(batch[index]!);
      }
    }
  }
}

/** The message as it is stored for this entry. */
export function withEntry(entry: Entry, message: Message): Message {
  return message.with({ annotations: { mqttEntry: { format: FORMAT, ...entry } } });
}

export function assertFormat(format: unknown): void {
  if (format === FORMAT) return;
  throw new BrokerError('storage-failed', `stored MQTT state has the unknown format ${format}`);
}

function entryOf(message: Message): Entry {
  const entry = message.annotations.mqttEntry as Entry & { format: number };
  assertFormat(entry.format);
  return entry;
}
