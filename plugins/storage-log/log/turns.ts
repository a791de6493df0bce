import { Ring } from 'warrenmq';

/** Lets a few tasks run at once, and the others in the order that they came. */
export class Turns {
  private readonly waiting = new Ring<() => void>();

  constructor(private free: number) {}

  async take<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    try {
      return await task();
    } finally {
      if (this.waiting.length > 0) this.waiting.shift()!();
      else this.free++;
    }
  }
}
