import type { Message, PluginContext, Session } from 'warrenmq';
import { annotate, isFromMqtt } from './annotation.js';
import { TopicTree } from './topic-tree.js';
import { aliasOf, topicOf } from './topics.js';

/**
 * The filters in use that contain dots. The filter `a.b` matches the routing key `a.b` from another
 * protocol, but not the MQTT topic `a/b`, which has the same key. To tell them apart, an MQTT
 * message gets an annotation if such a filter could match it. Other messages do not pay for one.
 */
export class DottedFilters {
  /** How many subscriptions have each alias. */
  private readonly aliases = new TopicTree<number>();
  private size = 0;
  private unhook: (() => void) | undefined;

  constructor(private readonly ctx: Pick<PluginContext, 'on'>) {}

  add(filter: string): void {
    const alias = aliasOf(filter);
    if (alias === undefined) return;
    this.aliases.set(alias, (this.aliases.get(alias) ?? 0) + 1);
    if (this.size++ > 0) return;
    // The hook runs in the same step as the routing, so no subscription can come in between.
    this.unhook = this.ctx.on('publish', (message, session) => this.mark(message, session));
  }

  remove(filter: string): void {
    const alias = aliasOf(filter);
    if (alias === undefined) return;
    const others = this.aliases.get(alias)! - 1;
    if (others > 0) this.aliases.set(alias, others);
    else this.aliases.delete(alias);
    if (--this.size === 0) this.unhook?.();
  }

  private mark(message: Message, { connection }: Session): Message {
    if (!connection.protocol.includes('MQTT') || isFromMqtt(message)) return message;
    const ambiguous = this.aliases.filtersMatching(topicOf(message.routingKey)).length > 0;
    return ambiguous ? annotate(message, {}) : message;
  }
}
