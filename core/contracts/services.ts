export interface Timer {
  cancel(): void;
}

/** The broker's time, which a test can move forward. */
export interface Clock {
  /** Whole milliseconds: since 1970 on the wall clock, since any start on the monotonic one. */
  now(): number;
  /** Runs `task` once, at `time` or soon after, and never early. There is no maximum delay. */
  at(time: number, task: () => void): Timer;
}

interface LogMethod {
  (message: string): void;
  (fields: object, message: string): void;
}

/** Writes structured log lines. Give an error as the field `err`. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

/** The node that a plugin runs in. */
export interface NodeInfo {
  readonly name: string;
  /** The version of WarrenMQ. */
  readonly version: string;
  /** Absent for a broker that lives in memory. */
  readonly dataDirectory: string | undefined;
  /** What paths in the config are relative to. */
  readonly configDirectory: string;
  readonly limits: Limits;
  /** The default queue type of a vhost that names none. */
  readonly defaultQueueType: string;
  /** True if the storage lost part of its catalog. Missing state then does not mean a new node. */
  readonly salvaged?: boolean;
}

export interface Limits {
  /** The maximum size of a message body, in bytes. */
  readonly messageSize: number;
  /** The maximum size of one open transaction, in bytes. */
  readonly transactionSize: number;
  /** The budget for messages in memory, in bytes. */
  readonly memory: number;
  /** The maximum number of connections, over all protocols. */
  readonly connections: number;
  /** How long a client may take to log in, in milliseconds. */
  readonly handshakeTimeout: number;
  /** How long a delivery may stay unacknowledged, in milliseconds; 0 sets no limit. */
  readonly consumerTimeout: number;
  /** How long a plugin may take to set up or to clean up, in milliseconds. */
  readonly setupTimeout: number;
}
