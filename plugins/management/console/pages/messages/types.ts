// The JSON of the routes that browse a queue and run jobs on its messages.

import type { Message } from '../../api/types.js';

export interface Browsed extends Message {
  id: number;
  deliveries: number;
  retry_at: string | null;
}

export interface Listing {
  messages: Browsed[];
  /** What to ask for as `after` to go on, or `null` at the end of the queue. */
  next: number | null;
}

export type Operation = 'move' | 'replay' | 'delete';

export interface Job {
  id: number;
  queue: string;
  action: Operation;
  destination: string | null;
  state: 'running' | 'done' | 'failed' | 'cancelled';
  total: number;
  examined: number;
  removed: number;
  skipped: number;
  reasons: string[];
}

export interface QueueName {
  vhost: string;
  name: string;
}
