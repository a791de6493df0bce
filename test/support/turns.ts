import { onTestFinished, vi } from 'vitest';

/**
 * Counts the calls of a function, and returns the most that one turn of the event loop has had.
 * Each call takes at least `milliseconds`, so work that is paced by time has a bound on any machine.
 */
export function callsPerTurn(object, method, milliseconds = 0) {
  const original = object[method];
  let calls = 0;
  let most = 0;
  const spy = vi.spyOn(object, method).mockImplementation(function (...args) {
    if (calls++ === 0) setImmediate(() => (calls = 0));
    most = Math.max(most, calls);
    for (const until = performance.now() + milliseconds; performance.now() < until; );
    return original.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  return () => most;
}
