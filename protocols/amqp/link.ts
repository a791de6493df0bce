import type { Connection, Limits, Logger } from 'warrenmq';
import type { Confirms } from './confirms.js';
import type { AmqpError } from './errors.js';
import type { FrameWriter } from './frame-writer.js';
import type { Options } from './options.js';

/** What a channel needs from its connection. */
export interface Link {
  readonly connection: Connection;
  readonly writer: FrameWriter;
  readonly limits: Limits;
  readonly options: Options;
  readonly log: Logger;
  /** The bytes set aside for large messages whose bodies are still to come. */
  unfinished: number;
  /** Whether the client has announced a capability. */
  can(capability: string): boolean;
  /** Has these confirms sent at the end of the turn. */
  due(confirms: Confirms): void;
  /** Closes the connection. */
  fail(error: AmqpError): void;
  /** A channel has set aside this many bytes of commands (or, if negative, has taken them up). */
  backlogged(bytes: number): void;
  /** A channel has nothing left to do; if it is closed, it is forgotten. */
  idle(number: number, closed: boolean): void;
}
