import type { Connection, Message } from 'warrenmq';
import { notesOf } from '../mapping/notes.js';
import { bindingKeysOf, keyOf, topicOf } from '../mapping/topics.js';
import type { Service } from '../service.js';
import { Reason, Refusal } from '../wire/reasons.js';

type Permission = 'read' | 'write';

/** A word that stands in for a name, and that no permission is written for. */
const NOBODY = '\ufffd';

/**
 * Topic permissions see keys, where a dot and a slash are the same. By them alone,
 * `^devices\.{client_id}\.` would give the client `d` the topics under `devices/d.1/`, and the
 * client `d.1` those under `devices/d/1/`. So a name counts only where it is whole levels of a topic.
 */
export class TopicOwner {
  private readonly variables: Readonly<Record<string, string>>;
  private readonly names: { variable: string; name: string; key: string }[];

  constructor(
    private readonly service: Service,
    private readonly connection: Connection,
    clientId: string,
  ) {
    const own = { client_id: clientId, username: connection.user.name };
    this.variables = { ...own, vhost: connection.vhost.name };
    this.names = Object.entries(own).map(([variable, name]) => ({
      variable,
      name,
      key: keyOf(name),
    }));
  }

  /** As `check`, for a message that the client publishes. Most take no more than a search. */
  checkMessage(message: Message): Promise<void> | undefined {
    const { routingKey } = message;
    for (const { name, key } of this.names) {
      if (!routingKey.includes(key)) continue;
      const { topic } = notesOf(message);
      if (topic === undefined && !name.includes('.')) continue;
      return this.check('write', topic ?? topicOf(routingKey));
    }
    return undefined;
  }

  /** Rejects if the user's permission for a topic or filter rests on a name that it only resembles. */
  check(permission: Permission, topic: string): Promise<void> | undefined {
    // A topic of one level is a routing key, as clients of RabbitMQ write them.
    if (!topic.includes('/')) return undefined;
    const variables = { ...this.variables };
    let masked = topic;
    for (const { variable, name } of this.names) {
      const before = masked;
      masked = maskLookalikes(masked, name);
      if (masked !== before) variables[variable] = NOBODY;
    }
    if (masked === topic) return undefined;
    const { user, vhost } = this.connection;
    const { ctx, options } = this.service;
    const request = { vhost: vhost.name, exchange: options.exchange, permission };
    const nameless = ctx.access.topicFilter(user, { ...request, variables });
    if (!nameless) return undefined;
    const named = ctx.access.topicFilter(user, { ...request, variables: this.variables });
    return (async () => {
      if (await nameless(bindingKeysOf(topic)[0]!)) return;
      if (await named?.(bindingKeysOf(masked)[0]!)) return;
      const what = `${permission} access to topic '${topic}' in ${vhost.label}`;
      throw new Refusal(Reason.notAuthorized, `${what} refused for user '${user.name}'`);
    })();
  }
}

/** Replaces each part of a topic that is the name as words of its key, but not as its levels. */
function maskLookalikes(topic: string, name: string): string {
  const levels = `/${topic}/`;
  const key = keyOf(levels);
  const words = `.${keyOf(name)}.`;
  let masked = '';
  let from = 0;
  for (let at = key.indexOf(words); at >= 0; at = key.indexOf(words, at + words.length - 1)) {
    if (levels.startsWith(`/${name}/`, at)) continue;
    masked += levels.slice(from, at + 1) + NOBODY;
    from = at + words.length - 1;
  }
  return (masked + levels.slice(from)).slice(1, -1);
}
