interface Sleeper {
  starved: boolean;
  wake(): void;
}

/** Subscriptions that wait for something which they share: a socket, or a prefetch window. */
export class Starved {
  private sleepers: Sleeper[] = [];

  add(sleeper: Sleeper): void {
    if (sleeper.starved) return;
    sleeper.starved = true;
    this.sleepers.push(sleeper);
  }

  /** Wakes them all. The first goes last, or a long queue would take all there is, every time. */
  wake(): void {
    const { sleepers } = this;
    if (sleepers.length === 0) return;
    this.sleepers = [];
    sleepers.push(sleepers.shift()!);
    for (const sleeper of sleepers) {
      sleeper.starved = false;
      sleeper.wake();
    }
  }
}
