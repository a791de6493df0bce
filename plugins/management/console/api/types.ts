// The fields of the HTTP API that the console reads.

export type Fields = Record<string, unknown>;

export interface Paged<Item> {
  items: Item[];
  page: number;
  page_count: number;
  filtered_count: number;
  total_count: number;
}

export type Counter =
  | 'publish'
  | 'publish_in'
  | 'publish_out'
  | 'confirm'
  | 'deliver_get'
  | 'ack'
  | 'redeliver'
  | 'drop_unroutable'
  | 'return_unroutable';

/** The history of a figure, the latest sample first. */
export interface Details {
  rate: number;
  samples?: { timestamp: number; sample: number }[];
}

export interface Traffic {
  message_stats?: { [Name in Counter as `${Name}_details`]?: Details };
}

export interface Depth {
  messages?: number;
  messages_ready?: number;
  messages_ready_details?: Details;
  messages_unacknowledged?: number;
  messages_unacknowledged_details?: Details;
}

export interface Overview extends Traffic {
  cluster_name: string;
  product_name: string;
  product_version: string;
  exchange_types: { name: string }[];
  queue_totals: Depth;
  object_totals: Record<'connections' | 'channels' | 'exchanges' | 'queues' | 'consumers', number>;
  listeners?: Listener[];
}

export interface Listener {
  node: string;
  protocol: string;
  ip_address: string;
  port: number;
}

export interface BrokerNode {
  name: string;
  running: boolean;
  being_drained?: boolean;
  uptime?: number;
  mem_used?: number;
  mem_limit?: number;
  mem_alarm?: boolean;
  disk_free?: number;
  disk_free_alarm?: boolean;
}

export interface Connection {
  name: string;
  vhost: string;
  user: string;
  state: string;
  protocol: string;
  node: string;
  ssl: boolean;
  ssl_protocol: string | null;
  ssl_cipher: string | null;
  peer_cert_subject: string | null;
  user_provided_name: string | null;
  channels?: number;
  timeout?: number;
  auth_mechanism?: string;
  connected_at?: number;
  client_properties?: Fields;
  recv_oct_details?: { rate: number };
  send_oct_details?: { rate: number };
}

export interface Channel extends Traffic {
  name: string;
  vhost: string;
  user: string;
  state: string;
  confirm: boolean;
  transactional: boolean;
  prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  messages_unconfirmed: number;
  connection_details: { name: string };
  consumer_details?: Consumer[];
}

export interface Consumer {
  consumer_tag: string;
  queue: { name: string; vhost: string };
  channel_details: { name?: string };
  ack_required: boolean;
  exclusive: boolean;
  active: boolean;
  prefetch_count: number;
  arguments: Fields;
}

/** What exchanges and queues have in common. */
interface Declared extends Traffic {
  name: string;
  vhost: string;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  arguments: Fields;
  policy?: string | null;
  effective_policy_definition?: Fields;
}

export interface Exchange extends Declared {
  internal: boolean;
  messages_unroutable: number;
  unroutable_keys: string[];
}

export interface Queue extends Declared, Depth {
  state?: string;
  node: string;
  exclusive: boolean;
  consumers?: number;
  message_bytes?: number;
  message_bytes_ready?: number;
  operator_policy?: string | null;
  consumer_details?: Consumer[];
}

export interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: 'queue' | 'exchange';
  routing_key: string;
  arguments: Fields;
  properties_key: string;
}

export interface Message {
  exchange: string;
  routing_key: string;
  redelivered?: boolean;
  properties: Fields;
  payload: string;
  payload_bytes: number;
  payload_encoding: 'string' | 'base64';
}

export interface Vhost extends Traffic, Depth {
  name: string;
  description?: string;
  tags?: string[];
  default_queue_type?: string;
  protected_from_deletion?: boolean;
  cluster_state?: Record<string, string>;
}

export interface User {
  name: string;
  tags: string[];
  password_hash: string;
}

export interface Permission {
  user: string;
  vhost: string;
  configure: string;
  write: string;
  read: string;
}

export interface TopicPermission extends Omit<Permission, 'configure'> {
  exchange: string;
}

export interface Policy {
  vhost: string;
  name: string;
  pattern: string;
  'apply-to': string;
  priority: number;
  definition: Fields;
}

export function rate(of: Traffic, counter: Counter): number {
  return of.message_stats?.[`${counter}_details`]?.rate ?? 0;
}
