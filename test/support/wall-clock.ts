import { onTestFinished, vi } from 'vitest';

/** Has `Date.now` jump, as when the machine's time is set, until the test ends. */
export function stepWallClock(milliseconds: number): void {
  const { now } = Date;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => now() + milliseconds);
  onTestFinished(() => spy.mockRestore());
}
