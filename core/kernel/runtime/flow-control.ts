import { Deferred } from '../../collections/deferred.js';
import { perBroker } from './injection.js';

interface Pause {
  /** The reason that clients are told. Without one, they only wait. */
  readonly alarm?: string | undefined;
  /** Another node has the cause. */
  readonly remote?: boolean;
}

/**
 * Says when publishers must wait. A pause, such as an alarm, stops all of them. Back-pressure comes
 * from one slow destination, and stops only those who have written to it.
 */
@perBroker()
export class FlowControl {
  paused = false;
  /**
   * A destination that is behind sets this while it takes a message, to a promise for when it has
   * caught up. The publisher clears it before routing and reads it afterwards. One field is enough:
   * if two destinations are behind, the publisher's next message meets the other.
   */
  backPressure: Promise<void> | undefined = undefined;
  private readonly pauses = new Set<Pause>();
  private readonly waiting = new Set<() => void>();

  /** The reasons of the alarms that are raised, on this node or on another. */
  get alarms(): string[] {
    return [...this.pauses].flatMap(({ alarm }) => alarm ?? []);
  }

  get localAlarms(): string[] {
    return this.localPauses.flatMap(({ alarm }) => alarm ?? []);
  }

  get pausedLocally(): boolean {
    return this.localPauses.length > 0;
  }

  private get localPauses(): Pause[] {
    return [...this.pauses].filter(({ remote }) => !remote);
  }

  /** Stops every publisher until the returned function is called. */
  pause(pause: Pause = {}): () => void {
    this.pauses.add(pause);
    this.changed();
    return () => {
      if (this.pauses.delete(pause)) this.changed();
    };
  }

  /** Resolves when a pause next begins or ends. The caller may resolve it sooner. */
  nextChange(): Deferred {
    const change = new Deferred();
    this.waiting.add(change.resolve);
    void change.promise.then(() => this.waiting.delete(change.resolve));
    return change;
  }

  private changed(): void {
    this.paused = this.pauses.size > 0;
    for (const resolve of this.waiting) resolve();
  }
}
