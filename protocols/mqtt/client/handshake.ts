import { randomUUID } from 'node:crypto';
import type { Connection } from 'warrenmq';
import { NEVER } from '../options.js';
import type { Service } from '../service.js';
import type { Realm } from '../state/realm.js';
import { MqttSession } from '../state/session.js';
import { ownQueues } from '../state/subscription.js';
import type { Connect } from '../wire/connect.js';
import { Reason, Refusal } from '../wire/reasons.js';
import { LARGEST_PACKET } from '../wire/writer.js';
import { Conversation } from './conversation.js';
import type { Link } from './link.js';
import { logIn } from './login.js';
import { requireQueue, reviewSubscriptions } from './rights.js';
import { Will } from './will.js';

export function packetLimit({ ctx }: Service): number {
  return Math.min(ctx.node.limits.messageSize, LARGEST_PACKET);
}

/** Takes a client from its CONNECT to its CONNACK. */
export async function handshake(link: Link, connect: Connect): Promise<void> {
  const { service, writer } = link;
  const { properties } = connect;
  writer.packetLimit = Math.min(properties.maximumPacketSize ?? Infinity, LARGEST_PACKET);
  writer.aliasLimit = Math.min(
    properties.topicAliasMaximum ?? 0,
    service.options.topicAliasMaximum,
  );
  if (properties.authenticationMethod !== undefined) {
    throw new Refusal(Reason.badAuthenticationMethod, 'extended authentication is not supported');
  }
  if (!connect.clientId && writer.version < 5 && !connect.clean) {
    throw new Refusal(Reason.invalidClientId, 'a session that is to last needs a client id');
  }
  const clientId = connect.clientId || randomUUID();
  const will = Will.of(connect, service);
  const connection = await logIn(link, connect, clientId);
  try {
    const realm = service.realm(connection.vhost);
    const enter = (): Promise<boolean> =>
      takeSession(link, connect, connection, realm, clientId, will);
    // An earlier connection puts its session away in the next turn, and this one tries after it.
    for (let done = false; !done; ) done = await realm.inTurn(clientId, enter);
  } finally {
    if (!link.conversation) void connection.close();
  }
}

/** Returns false if another connection has to leave first. */
async function takeSession(
  link: Link,
  connect: Connect,
  connection: Connection,
  realm: Realm,
  clientId: string,
  will: Will | undefined,
): Promise<boolean> {
  let earlier = realm.sessions.get(clientId);
  // Queues can be there without a session, as when they came with RabbitMQ's definitions.
  const queues = ownQueues(realm.vhost, clientId);
  // Knowing a client id is not enough to read its messages, or to discard them.
  for (const queue of queues) {
    await requireQueue(link, connection, connect.clean ? 'configure' : 'read', queue);
  }
  if (!link.open) return true;
  if (earlier?.occupant) {
    earlier.occupant.evict();
    return false;
  }
  if (connect.clean) {
    await (earlier?.end() ?? Promise.all(queues.map((name) => realm.vhost.deleteQueue(name))));
    earlier = undefined;
    if (!link.open) return true;
  }
  const asked = expiryOf(connect);
  const expiry = Math.min(asked, link.service.options.maxSessionExpiry);
  const state = earlier ?? new MqttSession(realm, randomUUID(), clientId, expiry > 0);
  const conversation = new Conversation(link, connection, state, connect, expiry);
  link.conversation = conversation;
  realm.sessions.set(clientId, state);
  await state.enter(conversation, expiry);
  await reviewSubscriptions(conversation);
  if (!link.open) return true;
  acknowledge(
    link,
    connect,
    earlier !== undefined,
    clientId,
    expiry === asked ? undefined : expiry,
  );
  await conversation.begin(will);
  return true;
}

/** In seconds. Before version 5, a session is either clean or for ever. */
function expiryOf({ version, properties, clean }: Connect): number {
  if (version === 5) return properties.sessionExpiryInterval ?? 0;
  return clean ? 0 : NEVER;
}

function acknowledge(
  link: Link,
  connect: Connect,
  resumed: boolean,
  clientId: string,
  shortenedExpiry: number | undefined,
): void {
  const { writer, service } = link;
  const properties = {
    maximumPacketSize: packetLimit(service),
    topicAliasMaximum: service.options.topicAliasMaximum,
    ...(connect.clientId ? {} : { assignedClientIdentifier: clientId }),
    ...(shortenedExpiry === undefined ? {} : { sessionExpiryInterval: shortenedExpiry }),
  };
  // MQTT 3.1 has no flag for a session that is present.
  const sessionPresent = resumed && writer.version > 3;
  writer.packet({ cmd: 'connack', sessionPresent, returnCode: 0, reasonCode: 0, properties });
  link.accepted(connect.keepAlive);
}
