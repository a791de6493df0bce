import { perBroker } from './injection.js';

interface Hold {
  readonly alarm?: string | undefined;
  readonly forOthers?: boolean;
}

/** Stops publishers while a log is behind, or an alarm is raised. */
@perBroker()
export class Flow {
  /** Set while publishers must wait. When it resolves they look again. */
  gate: Promise<void> | undefined;
  private readonly holds = new Set<Hold>();
  private open = (): void => {};

  /** The reasons of the alarms that are raised, on this node or on another. */
  get alarms(): string[] {
    return [...this.holds].flatMap(({ alarm }) => alarm ?? []);
  }

  get ownAlarms(): string[] {
    return [...this.holds].flatMap(({ alarm, forOthers }) => (forOthers ? [] : (alarm ?? [])));
  }

  /** The gate, if this node has a reason of its own to close it. */
  get strain(): Promise<void> | undefined {
    return [...this.holds].some(({ forOthers }) => !forOthers) ? this.gate : undefined;
  }

  /** Closes the gate until the returned function is called. Clients hear only of an `alarm`. */
  hold(alarm?: string): () => void {
    return this.add({ alarm });
  }

  /** The same for the sake of another node, which is no `strain` on this one. */
  holdForOthers(alarm?: string): () => void {
    return this.add({ alarm, forOthers: true });
  }

  private add(hold: Hold): () => void {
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
