import type { OpenDelivery } from './delivery.js';

/** Messages are worth copying out of a buffer that is this many times their size. */
const MIN_WASTE_FACTOR = 8;

/**
 * Messages that arrive together share a buffer, so a client that holds a few out of a busy stream
 * would keep all of that stream in memory. This copies such deliveries out, each at most once.
 */
export class HeldMessageCopier {
  private lastTag = 0;

  /** Takes unsettled deliveries in order, and skips those that are younger than one tick. */
  copyOut(deliveries: readonly OpenDelivery[]): void {
    const due = deliveries.filter(({ tag, seenAt }) => seenAt > 0 && tag > this.lastTag);
    const held = new Map<Buffer, number>();
    for (const { message } of due) {
      held.set(message.data, (held.get(message.data) ?? 0) + message.end - message.start);
    }
    for (const delivery of due) {
      const { message, backend, token } = delivery;
      this.lastTag = delivery.tag;
      if (held.get(message.data)! * MIN_WASTE_FACTOR > message.data.buffer.byteLength) continue;
      delivery.message = message.retained();
      backend.retain?.(token);
    }
  }
}
