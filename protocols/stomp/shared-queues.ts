import type { Queue, Session } from 'warrenmq';
import type { Destination } from './destination.js';
import type { Frame } from './frame.js';
import { sharedQueue } from './queue-declaration.js';

const MOST_REMEMBERED = 4096;

/** Declares the queue of a `/queue` destination when a connection first uses it. */
export class SharedQueues {
  private readonly declared = new Map<string, Queue | undefined>();

  constructor(private readonly session: Session) {}

  /** Whether the destination's queue has yet to be declared, or has been deleted since. */
  lacks({ kind, key }: Destination): boolean {
    return kind === 'queue' && this.declared.get(key)?.deleted !== false;
  }

  async declare({ key }: Destination, frame: Frame): Promise<void> {
    const { topology, connection } = this.session;
    await topology.declareQueue(sharedQueue(key, frame));
    if (this.declared.size >= MOST_REMEMBERED) this.declared.clear();
    this.declared.set(key, connection.vhost.queues.get(key));
  }
}
