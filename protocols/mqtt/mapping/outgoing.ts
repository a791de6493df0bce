import { unescape as percentDecode } from 'node:querystring';
import { crc32 } from 'node:zlib';
import type { Clock, Message, Table } from 'warrenmq';
import type { QoS } from '../wire/header.js';
import { encodeForwarded, type Forwarded } from '../wire/properties.js';
import type { Content } from '../wire/writer.js';
import { type Payload, payloadOf } from './amqp10-body.js';
import { annotationOf, isFromMqtt, type MqttAnnotation } from './annotation.js';
import { keyOf, topicOf } from './topics.js';

interface Topic {
  readonly text: string;
  readonly bytes: Buffer;
}

const EMPTY = Buffer.alloc(0);
const MAX_CACHED_TOPICS = 4096;
const MAX_CACHED_KEY_LENGTH = 255;
const TOPIC_CHUNK_BYTES = 16 * 1024;
const MAX_STRING_BYTES = 0xffff;
/** The size of encoded properties that hold no more than a delivery mode. */
const MODE_ONLY_SIZE = 3;

const encodeTopic = (text: string): Topic => ({ text, bytes: Buffer.from(text) });

/** A message of the broker, from any protocol, in the form that a PUBLISH needs. */
export class Outgoing implements Content {
  /** The `source`, with the payload that subscribers get. */
  readonly message: Message;
  readonly topic: string;
  readonly topicBytes: Buffer;
  readonly qos: QoS;
  private readonly payload: Payload | undefined;
  private encoded: Buffer | undefined;
  private checksum: number | undefined;
  private mqttTopic: boolean | undefined;

  constructor(
    readonly source: Message,
    readonly annotation: MqttAnnotation,
    topic: Topic,
  ) {
    this.topic = topic.text;
    this.topicBytes = topic.bytes;
    this.qos = annotation.qos ?? (source.persistent ? 1 : 0);
    const bare = source.bodyStart - source.propertiesStart <= MODE_ONLY_SIZE;
    this.payload = bare ? undefined : payloadOf(source);
    this.message = this.payload ? source.with({ body: this.payload.body }) : source;
    this.encoded = annotation.forwarded ?? (bare ? EMPTY : undefined);
  }

  get forwarded(): Buffer {
    this.encoded ??= encodeForwarded(fromAmqp(this.message, this.payload));
    return this.encoded;
  }

  /** True if an MQTT client gave the topic, and false if it is derived from a routing key. */
  get hasMqttTopic(): boolean {
    this.mqttTopic ??= isFromMqtt(this.message) && !hasNewKey(this.message);
    return this.mqttTopic;
  }

  /** A checksum of the topic and the payload, by which a redelivered message is recognised. */
  get fingerprint(): number {
    this.checksum ??= crc32(this.message.body) ^ crc32(this.topicBytes);
    return this.checksum;
  }

  /** The whole seconds that the message has left, or -1 if it does not expire. */
  expirySeconds(clock: Clock): number {
    const { expiresAt } = this.annotation;
    // A dead letter has lost its time to live.
    if (expiresAt === undefined || this.message.ttl === Infinity) return -1;
    return Math.max(0, Math.ceil((expiresAt - clock.now()) / 1000));
  }
}

/** Keeps the latest `Outgoing`, so that a fan-out makes only one for all its subscribers. */
export class OutgoingCache {
  private last: Outgoing | undefined;
  private readonly topics = new Map<string, Topic>();
  /** Where cached topics are encoded. In Node's shared pool, each would pin kilobytes of other data. */
  private chunk = EMPTY;
  private used = 0;

  of(message: Message): Outgoing {
    if (this.last?.source === message) return this.last;
    const annotation = annotationOf(message);
    const key = message.routingKey;
    // A dead letter may have been given another key since it was annotated.
    const current = annotation.topic !== undefined && keyOf(annotation.topic) === key;
    const topic = current ? encodeTopic(annotation.topic) : this.topicOf(key);
    this.last = new Outgoing(message, annotation, topic);
    return this.last;
  }

  private topicOf(key: string): Topic {
    let topic = this.topics.get(key);
    if (topic) return topic;
    if (key.length > MAX_CACHED_KEY_LENGTH) return encodeTopic(topicOf(key));
    topic = this.encodeInChunk(topicOf(key));
    if (this.topics.size === MAX_CACHED_TOPICS) this.topics.clear();
    this.topics.set(key, topic);
    return topic;
  }

  private encodeInChunk(text: string): Topic {
    if (this.used + Buffer.byteLength(text) > this.chunk.length) {
      this.chunk = Buffer.alloc(TOPIC_CHUNK_BYTES);
      this.used = 0;
    }
    const start = this.used;
    this.used += this.chunk.write(text, start);
    return { text, bytes: this.chunk.subarray(start, this.used) };
  }
}

/** Whether this is a dead letter that has been given another routing key. */
function hasNewKey({ headers, routingKey }: Message): boolean {
  const deaths = headers['x-death'];
  const keys = Array.isArray(deaths) && (deaths.at(-1) as Table | undefined)?.['routing-keys'];
  return Array.isArray(keys) && keys[0] !== routingKey;
}

/** Converts a value to a valid MQTT string, if that is possible. */
function textOf(value: unknown): string | undefined {
  if (value instanceof Date) return String(value.getTime() / 1000);
  if (value === undefined || (typeof value === 'object' && value !== null)) return undefined;
  const text = String(value ?? '');
  return text.includes('\0') || Buffer.byteLength(text) > MAX_STRING_BYTES ? undefined : text;
}

/** The routing key of a `reply-to` from AMQP 1.0 that is an address at the message's exchange. */
function replyKeyOf({ exchange, properties }: Message): string | undefined {
  const [, name, key] = /^\/exchanges\/([^/]+)\/([^/]+)$/.exec(properties.replyTo ?? '') ?? [];
  return key && percentDecode(name!) === exchange ? percentDecode(key) : undefined;
}

function fromAmqp(message: Message, payload: Payload | undefined): Forwarded {
  const { properties, headers } = message;
  const { 'x-reply-to-topic': replyKey, 'x-correlation-id': longId, ...others } = headers;
  const id = properties.correlationId ?? longId;
  const correlation = typeof id === 'string' || id instanceof Buffer ? Buffer.from(id) : undefined;
  const replyTo = textOf(replyKey ?? replyKeyOf(message));
  const user: Forwarded['user'] = [];
  for (const [name, value] of Object.entries(others)) {
    const text = textOf(value);
    if (text !== undefined && !name.includes('\0')) user.push([name, text]);
  }
  return {
    payloadFormat: typeof payload?.body === 'string' ? 1 : undefined,
    contentType: payload?.contentType ?? textOf(properties.contentType),
    responseTopic: replyTo ? topicOf(replyTo) : undefined,
    correlationData:
      correlation && correlation.length <= MAX_STRING_BYTES ? correlation : undefined,
    user,
  };
}
