import type { Outgoing } from '../mapping/outgoing.js';
import { TopicTree } from '../mapping/topic-tree.js';
import { patternOf, topicOf } from '../mapping/topics.js';
import type { QoS } from '../wire/header.js';
import { encodeSubscriptionIds } from '../wire/properties.js';
import type { Subscription } from './subscription.js';

const MOST_CACHED = 64;

/** How a message is delivered, given all the subscriptions that it matches. */
export interface Terms {
  readonly qos: QoS;
  readonly retainAsPublished: boolean;
  /** The subscription identifiers, encoded. */
  readonly ids: Buffer;
}

export function termsOf(matching: readonly Subscription[]): Terms {
  return {
    qos: matching.reduce<number>((highest, { qos }) => Math.max(highest, qos), 0) as QoS,
    retainAsPublished: matching.some(({ retainAsPublished }) => retainAsPublished),
    ids: encodeSubscriptionIds(matching.map(({ id }) => id).filter((id) => id > 0)),
  };
}

/**
 * Filters, and what they match. The exchange only finds a message its queue: it knows neither
 * which subscriptions matched, nor that `*` and a leading `$` mean something else in MQTT.
 */
export class Filters {
  private readonly tree = new TopicTree<Subscription[]>();
  /** The terms of recent topics; `null` where nothing matches. */
  private recent: Map<string, Terms | null> | undefined;

  add(subscription: Subscription): void {
    for (const path of pathsOf(subscription)) {
      // Unlike a spread, `concat` leaves no spare room in the array.
      this.tree.set(path, (this.tree.get(path) ?? []).concat(subscription));
    }
    this.recent = undefined;
  }

  remove(subscription: Subscription): void {
    for (const path of pathsOf(subscription)) {
      const others = this.tree.get(path)?.filter((other) => other !== subscription) ?? [];
      if (others.length > 0) this.tree.set(path, others);
      else this.tree.delete(path);
    }
    this.recent = undefined;
  }

  /** `own` says that the subscriber has published the message itself. */
  match({ topic, notes, message }: Outgoing, own: boolean): Terms | null {
    if (own) return this.search([topic], true);
    let terms = this.recent?.get(topic);
    if (terms === undefined) {
      terms = this.search([topic], false);
      if (!this.recent || this.recent.size === MOST_CACHED) this.recent = new Map();
      this.recent.set(topic, terms);
    }
    if (terms || notes.topic !== undefined) return terms;
    return this.search(message.copyKeys?.map(topicOf) ?? [], false);
  }

  private search(topics: readonly string[], own: boolean): Terms | null {
    const all = topics.flatMap((topic) => this.tree.filtersMatching(topic).flat());
    const matching = own ? all.filter(({ noLocal }) => !noLocal) : all;
    return matching.length > 0 ? termsOf(matching) : null;
  }
}

/** As in RabbitMQ, the filter `a.b` also matches the routing key `a.b`, whose topic is `a/b`. */
function pathsOf({ filter }: Subscription): string[] {
  const pattern = patternOf(filter);
  return pattern.includes('.') ? [pattern, pattern.replaceAll('.', '/')] : [pattern];
}
