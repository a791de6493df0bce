import { Ring, type Vhost } from 'warrenmq';
import { type EventType, type Identity, identityOf, type TraceEvent } from './events.js';

/** An event without its message. Every field has a small limit, so a count bounds the memory. */
interface HistoryEntry extends Identity {
  readonly number: number;
  readonly time: number;
  readonly vhostId: string;
  readonly event: EventType;
  readonly exchange: string;
  readonly routing_key: string;
  readonly queues: readonly string[];
  readonly user: string | undefined;
  readonly reason: string | undefined;
}

export interface Query {
  /** A life, a message id, a correlation id, a `traceparent` or the trace id within one. */
  readonly id: string | undefined;
  /** Only events with a higher number. */
  readonly after: number;
}

const MAX_QUEUES = 16;
const MAX_KEY_LENGTH = 255;

/** The latest events of all vhosts. */
export class History {
  private readonly entries = new Ring<HistoryEntry>();
  private count = 0;

  constructor(private readonly capacity: number) {}

  observe({ type, time, vhost, message, session, queue, routedQueues, reason }: TraceEvent): void {
    if (this.capacity === 0) return;
    if (this.entries.length === this.capacity) this.entries.shift();
    const { data, keyStart, keyEnd } = message;
    this.entries.push({
      number: ++this.count,
      time,
      vhostId: vhost.id,
      event: type,
      exchange: message.exchange,
      routing_key: data.toString('utf8', keyStart, Math.min(keyEnd, keyStart + MAX_KEY_LENGTH)),
      queues: queue === undefined ? (routedQueues?.slice(0, MAX_QUEUES) ?? []) : [queue],
      user: session?.connection.user.name,
      reason,
      ...identityOf(message),
    });
  }

  find(vhost: Vhost, { id, after }: Query): HistoryEntry[] {
    const found: HistoryEntry[] = [];
    for (let index = 0; index < this.entries.length; index++) {
      const entry = this.entries.at(index)!;
      if (entry.vhostId !== vhost.id || entry.number <= after) continue;
      if (id === undefined || hasId(entry, id)) found.push(entry);
    }
    return found;
  }
}

function hasId({ life, message_id, correlation_id, traceparent }: Identity, id: string): boolean {
  return [life, message_id, correlation_id, traceparent, traceparent?.split('-')[1]].includes(id);
}
