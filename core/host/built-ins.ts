import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { extname } from 'node:path';

/** Defined by `warren build`: a one-file broker has no folders of plugins beside it. */
declare const WARREN_ONE_FILE: { readonly builtIns: string[] } | undefined;

/** The built-in plugins inside a one-file broker. */
export const bundledBuiltIns =
  typeof WARREN_ONE_FILE === 'undefined' ? [] : WARREN_ONE_FILE.builtIns;

const root =
  typeof WARREN_ONE_FILE === 'undefined' ? new URL('../../', import.meta.url) : undefined;
const index = `index${extname(new URL(import.meta.url).pathname)}`;

/** Where `warrenmq` itself is, for plugins that import it. */
export const publicApiUrl = root && new URL(`core/${index}`, root).href;

export const builtInFolders = root ? [new URL('plugins/', root), new URL('protocols/', root)] : [];

/** The entry point of each built-in plugin, by name. */
export const builtIns = new Map(
  builtInFolders.flatMap((folder) =>
    readdirSync(folder).map((name) => [name, new URL(`${name}/${index}`, folder).href] as const),
  ),
);

let descriptions: Readonly<Record<string, string>> | undefined;

/**
 * A built-in plugin's description, as the build has noted it: loading the code of all of them would
 * keep clients waiting. A broker that runs from source has no such notes.
 */
export function notedDescription(name: string): string | undefined {
  if (!builtIns.has(name)) return undefined;
  const file = new URL('core/descriptions.json', root);
  descriptions ??= existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
  return descriptions![name];
}

export const presets = {
  none: [],
  standard: [
    'amqp',
    'amqp10',
    'exchange-direct',
    'exchange-fanout',
    'exchange-topic',
    'exchange-headers',
    'exchange-local-random',
    'exchange-modulus-hash',
    'queue-classic',
    'queue-stream',
    'storage-log',
    'auth-internal',
    'migrate',
  ],
} as const;

/** RabbitMQ's names for our plugins. */
export const aliases = new Map([
  ['rabbitmq_amqp1_0', 'amqp10'],
  ['rabbitmq_auth_backend_http', 'auth-http'],
  ['rabbitmq_auth_backend_ldap', 'auth-ldap'],
  ['rabbitmq_auth_backend_oauth2', 'auth-oauth2'],
  ['rabbitmq_consistent_hash_exchange', 'consistent-hash'],
  ['rabbitmq_delayed_message_exchange', 'delayed-message'],
  ['rabbitmq_event_exchange', 'event-exchange'],
  ['rabbitmq_exchange_federation', 'federation'],
  ['rabbitmq_federation', 'federation'],
  ['rabbitmq_federation_common', 'federation'],
  ['rabbitmq_federation_management', 'federation-management'],
  ['rabbitmq_lvc_exchange', 'exchange-lvc'],
  ['rabbitmq_management', 'management'],
  ['rabbitmq_message_deduplication', 'deduplication'],
  ['rabbitmq_message_timestamp', 'message-timestamp'],
  ['rabbitmq_mqtt', 'mqtt'],
  ['rabbitmq_prometheus', 'prometheus'],
  ['rabbitmq_queue_federation', 'federation'],
  ['rabbitmq_random_exchange', 'exchange-random'],
  ['rabbitmq_recent_history_exchange', 'exchange-recent-history'],
  ['rabbitmq_sharding', 'exchange-modulus-hash'],
  ['rabbitmq_shovel', 'shovel'],
  ['rabbitmq_shovel_management', 'shovel-management'],
  ['rabbitmq_stomp', 'stomp'],
  ['rabbitmq_stream', 'stream'],
  ['rabbitmq_stream_management', 'stream'],
  ['rabbitmq_tracing', 'tracing'],
  ['rabbitmq_web_amqp', 'web-amqp'],
  ['rabbitmq_web_mqtt', 'web-mqtt'],
  ['rabbitmq_web_stomp', 'web-stomp'],
]);

/** RabbitMQ's plugins whose work needs no plugin here, and that scripts enable. */
export const needless = [
  'rabbitmq_auth_backend_cache',
  'rabbitmq_auth_mechanism_ssl',
  'rabbitmq_federation_prometheus',
  'rabbitmq_management_agent',
  'rabbitmq_shovel_prometheus',
  'rabbitmq_web_dispatch',
];

/** RabbitMQ's plugins that we lack, and that keep clients out just by being enabled. */
export const restricting = ['rabbitmq_trust_store'];

/** Our name for a built-in plugin, whether given as ours or RabbitMQ's, in any letter case. */
export function canonical(name: string): string {
  const lowered = name.toLowerCase();
  return aliases.get(lowered) ?? (builtIns.has(lowered) ? lowered : name);
}
