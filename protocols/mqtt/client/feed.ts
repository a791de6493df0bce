import type { Binding, BrokerError, ConsumeOptions, Delivery, Queue } from 'warrenmq';
import type { Outgoing } from '../mapping/outgoing.js';
import { TopicTree } from '../mapping/topic-tree.js';
import { topicOf } from '../mapping/topics.js';
import { Filters, type Terms, termsOf } from '../state/filters.js';
import { type Subscription, subscriptionOf } from '../state/subscription.js';
import type { Conversation } from './conversation.js';

const AT_LEAST_ONCE: Terms = { qos: 1, retainAsPublished: false, ids: Buffer.alloc(0) };

/** Consumes one queue for a client, and decides on what terms each message reaches it. */
export class Feed implements ConsumeOptions {
  private readonly filters: Filters;

  /** The feed of a shared subscription serves that one alone. */
  constructor(
    private readonly conversation: Conversation,
    readonly tag: string,
    readonly noAck: boolean,
    private readonly shared: Subscription | undefined,
  ) {
    this.filters = shared ? new Filters() : conversation.state.subscriptions.filters;
    if (shared) this.filters.add(shared);
  }

  deliver(delivery: Delivery): void {
    const { link, outbound, session } = this.conversation;
    const outgoing = link.service.presenter.present(delivery.message);
    let terms = this.terms(outgoing, delivery.queue);
    if (delivery.redelivered && !terms?.qos && this.owes(outgoing)) terms = AT_LEAST_ONCE;
    if (terms) outbound.send(delivery, outgoing, terms, !this.noAck);
    else if (!this.noAck) session.settle(delivery.tag, 'ack');
  }

  cancelled(reason: BrokerError): void {
    this.conversation.link.fail(reason);
  }

  private terms(outgoing: Outgoing, queue: Queue): Terms | null {
    const { state, link } = this.conversation;
    const { notes, topic } = outgoing;
    // A time to live of 0 means now or never, and the queue has seen to that.
    const expired = outgoing.expiry(link.service.now) === 0 && outgoing.message.ttl > 0;
    if (expired || topic === '') return null;
    if (notes.replayFor !== undefined) {
      const subscription = state.subscriptions.byFilter.get(notes.replayFor);
      return subscription ? termsOf([subscription]) : null;
    }
    const own = notes.publisher === state.clientId;
    const terms = this.filters.match(outgoing, own);
    if (terms) return this.goesFromOtherQueue(terms, queue, outgoing, own) ? null : terms;
    return !own && isFedByOthers(queue, outgoing, this.filters) ? AT_LEAST_ONCE : null;
  }

  /** A delivery that has begun is completed, though its subscription has ended or changed since. */
  private owes(outgoing: Outgoing): boolean {
    if (this.noAck || outgoing.topic === '') return false;
    return this.conversation.state.packetIds.earlierId(outgoing) !== undefined;
  }

  /** A message that has reached both queues of a session goes from that of its highest QoS. */
  private goesFromOtherQueue(
    { qos }: Terms,
    queue: Queue,
    outgoing: Outgoing,
    own: boolean,
  ): boolean {
    if (this.shared) return false;
    if (this.noAck) return qos > 0;
    // Unless it has strayed here, it was queued before its subscription went down to QoS 0.
    return qos === 0 && mayHaveStrayed(queue, outgoing, own);
  }
}

/** Whether a binding of the queue may have matched a message that its subscription does not. */
function mayHaveStrayed(queue: Queue, outgoing: Outgoing, own: boolean): boolean {
  const { topic } = outgoing;
  const ambiguous = own || topic.startsWith('$') || topic.includes('.');
  for (const binding of queue.bindings) {
    const filter = subscriptionOf(binding)?.filter ?? '';
    if (ambiguous || filter.includes('*')) return true;
    if (filter.includes('.') && outgoing.hasMqttTopic && takesKey(binding, outgoing)) return true;
  }
  return false;
}

/**
 * Whether a message may have come by a way that someone made on purpose, outside MQTT. If a
 * subscription's binding explains why it is here, that way must be a binding which takes it too.
 */
function isFedByOthers(queue: Queue, outgoing: Outgoing, filters: Filters): boolean {
  const { exchange, routingKey } = outgoing.message;
  if (exchange === '') return true;
  const foreign = [...queue.bindings].filter((binding) => !subscriptionOf(binding));
  if (foreign.length === 0) return false;
  const explained = outgoing.hasMqttTopic && filters.matchesKey(routingKey);
  return !explained || foreign.some((binding) => takesKey(binding, outgoing));
}

/** Whether a binding, read as an MQTT filter, matches the exchange and the key of a message. */
function takesKey({ source, key }: Binding, { message }: Outgoing): boolean {
  if (source.name !== message.exchange) return false;
  const tree = new TopicTree<true>();
  tree.set(key.replaceAll('.', '/').replaceAll('*', '+'), true);
  return tree.filtersMatching(topicOf(message.routingKey)).length > 0;
}
