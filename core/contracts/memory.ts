import type { Message } from '../message/message.js';

/**
 * The node's one budget for messages in memory. Whatever keeps message bytes counts them here, and
 * keeps fewer while the budget is `exhausted`. Counting never fails and never waits. Give back all
 * that you have counted, at the latest when your plugin stops.
 */
export interface Memory {
  /** In bytes: `limits.memory` of the config. */
  readonly limit: number;
  /** The bytes that are counted now. They may exceed the limit. */
  readonly used: number;
  /**
   * Whether the limit is reached. Do not wait for this to end, as other holders may never let go.
   * Carry on with the least that you need: one message, or one small batch.
   */
  readonly exhausted: boolean;
  /** Counts bytes that only you hold, such as a write buffer. */
  charge(bytes: number): void;
  /** Gives back bytes that were charged. */
  release(bytes: number): void;
  /**
   * Counts a message that you keep, with its headers. Its buffer is counted once, however many
   * holders and messages share it. Call `unpin` once for each call.
   */
  pin(message: Message): Pin;
  unpin(pin: Pin): void;
  /**
   * Runs `work`, at once or in its turn, with `bytes` counted until it ends. Use it to bring messages
   * into memory, and pin what you keep before `work` ends. Requests go in order of arrival, except
   * that small ones do not wait for large ones. Even an exhausted budget runs one at a time, so
   * `work` must end by itself: it must not wait for a client, or for another `withRoom`.
   */
  withRoom<Result>(bytes: number, work: () => Promise<Result>): Promise<Result>;
}

/** A buffer that messages keep in memory. */
export interface Pin {
  readonly buffer: ArrayBufferLike;
  /** How many times it is pinned. */
  readonly holders: number;
}
