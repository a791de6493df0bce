import { perBroker } from './injection.js';

/** Stops publishers while a log is behind, or an alarm is raised. */
@perBroker()
export class Flow {
  /** Set while publishers must wait. When it resolves they look again. */
  gate: Promise<void> | undefined;
  private readonly holds = new Set<{ readonly alarm: string | undefined }>();
  private open = (): void => {};

  /** The reasons of the alarms that are raised. */
  get alarms(): string[] {
    return [...this.holds].flatMap(({ alarm }) => alarm ?? []);
  }

  /** Closes the gate until the returned function is called. Clients hear only of an `alarm`. */
  hold(alarm?: string): () => void {
    const hold = { alarm };
    this.holds.add(hold);
    this.renew();
    return () => {
      if (this.holds.delete(hold)) this.renew();
    };
  }

  private renew(): void {
    this.open();
    this.gate =
      this.holds.size === 0
        ? undefined
        : new Promise((resolve) => {
            this.open = resolve;
          });
  }
}
