import type { Outgoing } from '../mapping/outgoing.js';
import { TopicTree } from '../mapping/topic-tree.js';
import { aliasOf, patternOf, topicOf } from '../mapping/topics.js';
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
  /** The filters with dots, under their aliases. These match no topic of an MQTT client. */
  private aliases: TopicTree<Subscription[]> | undefined;
  /** The terms of recent topics, without the aliases and with them; `null` if nothing matches. */
  private recent: Map<string, Terms | null> | undefined;
  private recentByKey: Map<string, Terms | null> | undefined;

  add(subscription: Subscription): void {
    // Unlike a spread, `concat` leaves no spare room in the array.
    this.update(subscription, (others) => others.concat(subscription));
  }

  remove(subscription: Subscription): void {
    this.update(subscription, (all) => all.filter((other) => other !== subscription));
  }

  /** `own` says that the subscriber has published the message itself. */
  match(outgoing: Outgoing, own: boolean): Terms | null {
    const { topic, notes, message } = outgoing;
    const byKey = this.aliases !== undefined && !outgoing.hasMqttTopic;
    if (own) return this.search([topic], byKey, true);
    const recent = this.cache(byKey);
    let terms = recent.get(topic);
    if (terms === undefined) {
      terms = this.search([topic], byKey, false);
      if (recent.size === MOST_CACHED) recent.clear();
      recent.set(topic, terms);
    }
    if (terms || notes.topic !== undefined) return terms;
    return this.search(message.copyKeys?.map(topicOf) ?? [], byKey, false);
  }

  /** Whether a filter would match if dots and slashes were the same, as they are to a binding. */
  matchesKey(routingKey: string): boolean {
    return this.search([topicOf(routingKey)], true, false) !== null;
  }

  private cache(byKey: boolean): Map<string, Terms | null> {
    if (byKey) this.recentByKey ??= new Map();
    else this.recent ??= new Map();
    return (byKey ? this.recentByKey : this.recent)!;
  }

  private update({ filter }: Subscription, change: (all: Subscription[]) => Subscription[]): void {
    const apply = (tree: TopicTree<Subscription[]>, path: string): void => {
      const changed = change(tree.get(path) ?? []);
      if (changed.length > 0) tree.set(path, changed);
      else tree.delete(path);
    };
    apply(this.tree, patternOf(filter));
    const alias = aliasOf(filter);
    if (alias !== undefined) {
      this.aliases ??= new TopicTree();
      apply(this.aliases, alias);
    }
    this.recent = this.recentByKey = undefined;
  }

  private search(topics: readonly string[], byKey: boolean, own: boolean): Terms | null {
    const trees = byKey && this.aliases ? [this.tree, this.aliases] : [this.tree];
    const all = trees.flatMap((tree) => topics.flatMap((one) => tree.filtersMatching(one).flat()));
    const matching = own ? all.filter(({ noLocal }) => !noLocal) : all;
    return matching.length > 0 ? termsOf(matching) : null;
  }
}
