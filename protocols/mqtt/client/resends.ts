import type { Clock, Timer } from 'warrenmq';
import type { Flight } from '../state/qos2.js';

/** How long to wait for a QoS 1 message, which may have expired or gone to another client. */
const PATIENCE = 1000;

/**
 * The QoS 2 exchanges that an earlier connection has left. MQTT 3.1.1 wants messages sent again in
 * their first order, so each waits for the queue to bring back the QoS 1 messages ahead of it.
 */
export class Resends {
  private readonly waiting: [packetId: number, flight: Flight][];
  private readonly timer: Timer | undefined;
  private redelivered = 0;

  constructor(
    flights: ReadonlyMap<number, Flight>,
    clock: Clock,
    private readonly resend: (packetId: number, flight: Flight) => void,
  ) {
    this.waiting = [...flights].reverse();
    this.release(0);
    if (this.waiting.length > 0) this.timer = clock.at(clock.now() + PATIENCE, () => this.flush());
  }

  /** A QoS 1 message has been sent again. */
  advance(): void {
    this.release(++this.redelivered);
  }

  /** No more QoS 1 messages are to come back. */
  flush(): void {
    this.release(Infinity);
  }

  stop(): void {
    this.timer?.cancel();
  }

  private release(passed: number): void {
    const { waiting } = this;
    while (waiting.length > 0 && (waiting.at(-1)![1].behind ?? 0) <= passed) {
      this.resend(...waiting.pop()!);
    }
  }
}
