import type { Outgoing } from '../mapping/outgoing.js';
import { TopicTree } from '../mapping/topic-tree.js';
import { aliasOf, patternOf, topicOf } from '../mapping/topics.js';
import type { QoS } from '../wire/header.js';
import { encodeSubscriptionIds } from '../wire/properties.js';
import type { Subscription } from './subscription.js';

const MAX_CACHED_TOPICS = 64;

/** How a message is delivered, given all the subscriptions that it matches. */
export interface Match {
  readonly qos: QoS;
  readonly retainAsPublished: boolean;
  /** The subscription identifiers, encoded. */
  readonly ids: Buffer;
}

export function matchOf(matching: readonly Subscription[]): Match {
  return {
    qos: matching.reduce<number>((highest, { qos }) => Math.max(highest, qos), 0) as QoS,
    retainAsPublished: matching.some(({ retainAsPublished }) => retainAsPublished),
    ids: encodeSubscriptionIds(matching.map(({ id }) => id).filter((id) => id > 0)),
  };
}

/**
 * Finds the subscriptions that match a message. The exchange only routes it to a queue: it does not
 * say which subscriptions matched, nor know that `*` and a leading `$` mean something else in MQTT.
 */
export class FilterIndex {
  private readonly tree = new TopicTree<Subscription[]>();
  /** The filters with dots, under their aliases. These match no topic of an MQTT client. */
  private aliases: TopicTree<Subscription[]> | undefined;
  /** The matches of recent topics, without the aliases and with them; `null` if nothing matches. */
  private recent: Map<string, Match | null> | undefined;
  private recentByKey: Map<string, Match | null> | undefined;

  add(subscription: Subscription): void {
    // Unlike a spread, `concat` leaves no spare room in the array.
    this.update(subscription, (others) => others.concat(subscription));
  }

  remove(subscription: Subscription): void {
    this.update(subscription, (all) => all.filter((other) => other !== subscription));
  }

  /** `own` says that the subscriber has published the message itself. */
  match(outgoing: Outgoing, own: boolean): Match | null {
    const { topic, annotation, message } = outgoing;
    const byKey = this.aliases !== undefined && !outgoing.hasMqttTopic;
    if (own) return this.search([topic], byKey, true);
    const recent = this.cache(byKey);
    let match = recent.get(topic);
    if (match === undefined) {
      match = this.search([topic], byKey, false);
      if (recent.size === MAX_CACHED_TOPICS) recent.clear();
      recent.set(topic, match);
    }
    if (match || annotation.topic !== undefined) return match;
    return this.search(message.copyKeys?.map(topicOf) ?? [], byKey, false);
  }

  /** Whether a filter would match if dots and slashes were the same, as they are to a binding. */
  matchesKey(routingKey: string): boolean {
    return this.search([topicOf(routingKey)], true, false) !== null;
  }

  private cache(byKey: boolean): Map<string, Match | null> {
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

  private search(topics: readonly string[], byKey: boolean, own: boolean): Match | null {
    const trees = byKey && this.aliases ? [this.tree, this.aliases] : [this.tree];
    const all = trees.flatMap((tree) => topics.flatMap((one) => tree.filtersMatching(one).flat()));
    const matching = own ? all.filter(({ noLocal }) => !noLocal) : all;
    return matching.length > 0 ? matchOf(matching) : null;
  }
}
