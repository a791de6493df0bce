import type { Outbox, Session } from 'warrenmq';
import type { Version } from './frame.js';
import type { Options } from './options.js';
import type { Replies } from './replies.js';

/** What the parts of a connection share once its client has logged in. */
export interface Link {
  /** The `session` header of CONNECTED. */
  readonly id: string;
  readonly version: Version;
  readonly options: Options;
  readonly session: Session;
  readonly outbox: Outbox;
  readonly replies: Replies;
  /** Ends the connection, after the replies that are due. */
  hangUp(): void;
}
