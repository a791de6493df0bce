import type { Message } from 'warrenmq';
import type { QoS } from '../wire/header.js';

/**
 * What MQTT says of a message and AMQP's properties cannot. It is stored with the message, in the
 * annotation `mqtt`. The usual message has none of it, and so no annotation.
 */
export type Notes = {
  /** Only 2 is noted, since the delivery mode tells 0 from 1. */
  readonly qos?: QoS | undefined;
  readonly retain?: boolean | undefined;
  /** The topic, if the routing key does not give it back. */
  readonly topic?: string | undefined;
  /** The client id, if that client has a subscription that leaves out its own messages. */
  readonly publisher?: string | undefined;
  /** The properties for MQTT 5 subscribers, encoded. */
  readonly forwarded?: Buffer | undefined;
  readonly expiresAt?: number | undefined;
  /** This is a copy of a retained message, for the new subscription with this filter. */
  readonly replayFor?: string | undefined;
};

const NO_NOTES: Notes = {};

export function notesOf(message: Message): Notes {
  return (message.annotations.mqtt as Notes | undefined) ?? NO_NOTES;
}

/** An MQTT message without notes is known as one only where it matters: see `DottedFilters`. */
export const isFromMqtt = (message: Message): boolean => notesOf(message) !== NO_NOTES;

/** A copy of a message, with further notes. */
export function annotate(message: Message, notes: Notes): Message {
  return message.with({ annotations: { mqtt: { ...notesOf(message), ...notes } } });
}
