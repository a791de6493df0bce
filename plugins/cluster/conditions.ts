import { BrokerError } from 'warrenmq';

interface Waiter {
  readonly holds: () => boolean;
  readonly end: (error?: BrokerError) => void;
}

/** Lets callers wait until the cluster is in some state. */
export class Conditions {
  private readonly waiters = new Set<Waiter>();

  constructor(private readonly patience: number) {}

  /** Resolves once `holds` returns true. If that takes too long, it rejects with the complaint. */
  async until(holds: () => boolean, complaint: string, patience = this.patience): Promise<void> {
    if (holds()) return;
    await new Promise<void>((resolve, reject) => {
      const end = (error?: BrokerError): void => {
        clearTimeout(timer);
        this.waiters.delete(waiter);
        if (error) reject(error);
        else resolve();
      };
      const timer = setTimeout(() => end(new BrokerError('unavailable', complaint)), patience);
      const waiter = { holds, end };
      this.waiters.add(waiter);
    });
  }

  /** Something has changed. */
  check(): void {
    for (const { holds, end } of this.waiters) if (holds()) end();
  }

  close(): void {
    for (const { end } of this.waiters) end(new BrokerError('unavailable', 'the node has stopped'));
  }
}
