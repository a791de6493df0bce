interface Waiter {
  waiting: boolean;
  wake(): void;
}

/** Subscriptions that wait for something which they share: a socket, or a prefetch window. */
export class WaitList {
  private waiters: Waiter[] = [];

  add(waiter: Waiter): void {
    if (waiter.waiting) return;
    waiter.waiting = true;
    this.waiters.push(waiter);
  }

  /** Wakes them all. The order rotates, or the first would use up the room every time. */
  wake(): void {
    const { waiters } = this;
    if (waiters.length === 0) return;
    this.waiters = [];
    waiters.push(waiters.shift()!);
    for (const waiter of waiters) {
      waiter.waiting = false;
      waiter.wake();
    }
  }
}
