// A subscription is stored as its binding, so the two can never disagree after a crash.

import { createHash } from 'node:crypto';
import type { Binding, BindingDeclaration, Vhost } from 'warrenmq';
import { bindingKeysOf, isShared, patternOf } from '../mapping/topics.js';
import type { QoS } from '../wire/header.js';

const ARGUMENT = 'x-mqtt-subscription';
const PREFIX = 'mqtt-subscription-';
const SHARED = '.shared';
const LONGEST_NAME = 255;

export type Subscription = {
  /** The id of the session. */
  readonly session: string;
  /** As the client gave it, which for a shared subscription starts with `$share/group/`. */
  readonly filter: string;
  readonly qos: QoS;
  readonly noLocal: boolean;
  readonly retainAsPublished: boolean;
  /** The subscription identifier, or 0. */
  readonly id: number;
};

/** A name that would be too long for a queue has a hash in place of its middle. */
function queueName(middle: string, suffix: string): string {
  const name = PREFIX + middle + suffix;
  if (Buffer.byteLength(name) <= LONGEST_NAME) return name;
  return PREFIX + createHash('sha256').update(middle).digest('hex') + suffix;
}

/** A session has one queue for its subscriptions at QoS 0, and one for the rest. */
export const ownQueue = (clientId: string, qos: QoS): string =>
  queueName(clientId, qos === 0 ? 'qos0' : 'qos1');

/** Those of the two that exist. */
export const ownQueues = (vhost: Vhost, clientId: string): string[] =>
  [ownQueue(clientId, 0), ownQueue(clientId, 1)].filter((name) => vhost.queues.has(name));

/** The members of a shared subscription all consume from one queue. */
export const queueOf = (clientId: string, { filter, qos }: Subscription): string =>
  isShared(filter) ? queueName(filter, SHARED) : ownQueue(clientId, qos);

export const isSharedQueue = (name: string): boolean =>
  name.startsWith(PREFIX) && name.endsWith(SHARED);

export function bindingsOf(
  source: string,
  destination: string,
  subscription: Subscription,
): BindingDeclaration[] {
  const keys = bindingKeysOf(patternOf(subscription.filter));
  return keys.map((key) => ({ source, destination, key, arguments: { [ARGUMENT]: subscription } }));
}

/** The subscription that a binding stands for, unless someone else has made the binding. */
export function subscriptionOf(binding: Binding): Subscription | undefined {
  const subscription = binding.arguments[ARGUMENT] as Subscription | undefined;
  return typeof subscription?.filter === 'string' ? subscription : undefined;
}
