import { BrokerError, Deferred } from 'warrenmq';

/** Lets callers wait until the cluster is in some state. */
export class Conditions {
  private readonly waiters = new Map<Deferred, () => boolean>();

  constructor(private readonly timeoutMs: number) {}

  /** Resolves once `isMet` returns true. If that takes too long, it rejects with `reason`. */
  async until(isMet: () => boolean, reason: string): Promise<void> {
    if (isMet()) return;
    const waiter = new Deferred();
    const timeOut = (): void => waiter.reject(new BrokerError('unavailable', reason));
    const timer = setTimeout(timeOut, this.timeoutMs);
    this.waiters.set(waiter, isMet);
    await waiter.promise.finally(() => {
      clearTimeout(timer);
      this.waiters.delete(waiter);
    });
  }

  /** Call this after any change that a waiter may be waiting for. */
  check(): void {
    for (const [waiter, isMet] of this.waiters) if (isMet()) waiter.resolve();
  }

  close(): void {
    const reason = new BrokerError('unavailable', 'the node has stopped');
    for (const waiter of this.waiters.keys()) waiter.reject(reason);
  }
}
