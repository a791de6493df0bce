import type { Duplex } from 'node:stream';
import type { Admission, Connection } from '../contracts/index.js';
import type { Inbox } from './inbox.js';

/** A smaller frame is read without asking. */
const MAX_SMALL_FRAME_BYTES = 128 * 1024;
/** A socket never holds this much while it is paused. A WebSocket holds a whole message. */
const MIN_BUFFERED_BYTES = 256 * 1024;

/**
 * Asks the kernel before a large frame is read, for a protocol that has each message in one frame.
 * During an alarm the frame then waits in the client, and not in the broker's memory.
 */
export class FrameAdmission {
  private admission: Admission | undefined;
  private grantedEarly = false;

  constructor(
    private readonly connection: Pick<Connection, 'admit'>,
    private readonly inbox: Inbox,
    private readonly stream: Duplex,
  ) {}

  /** Call it whenever reading stops in the middle of a message's frame. It may pause the inbox. */
  expect(size: number): void {
    if (size <= MAX_SMALL_FRAME_BYTES || this.admission) return;
    const admission = this.connection.admit(size);
    this.admission = admission;
    this.grantedEarly = false;
    if (!admission.waiting) return;
    this.inbox.waitFor(admission.waiting);
    // By then the stream has been given the rest of what has arrived.
    queueMicrotask(() => {
      this.grantedEarly = this.stream.readableLength >= MIN_BUFFERED_BYTES;
      if (this.grantedEarly) admission.grant();
    });
  }

  /** Call it for each whole frame, with the promise of its handling. Wait for the result instead. */
  handled(work: Promise<unknown> | undefined): Promise<unknown> | undefined {
    return this.admission ? this.end(this.admission, work) : work;
  }

  private async end(admission: Admission, work: Promise<unknown> | undefined): Promise<void> {
    this.admission = undefined;
    try {
      await work;
    } finally {
      admission.end();
    }
    if (!this.grantedEarly) return;
    // The client waits now, or each of its messages would pass the alarm in the same way.
    const next = this.connection.admit(0);
    await next.waiting;
    next.end();
  }
}
