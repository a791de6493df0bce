import type { BindingDeclaration, QueueSummary } from 'warrenmq';
import type { Commands } from './commands.js';
import { REPLY_TO } from './direct-reply.js';
import type { Fields } from './methods.js';
import type { OpenChannel } from './open-channel.js';

/** As in RabbitMQ, line breaks are taken out of names. */
const tidy = (name: string): string => name.replace(/[\r\n]/g, '');

function exchangeBinding(fields: Fields<'exchange.bind'>): BindingDeclaration {
  const { source, destination, key, arguments: args } = fields;
  return {
    source: tidy(source),
    destination: tidy(destination),
    kind: 'exchange',
    key,
    arguments: args,
  };
}

function queueBinding(channel: OpenChannel, fields: Fields<'queue.unbind'>): BindingDeclaration {
  const destination = channel.queueNamed(tidy(fields.queue));
  const key = fields.queue === '' && fields.key === '' ? destination : fields.key;
  return { source: tidy(fields.exchange), destination, key, arguments: fields.arguments };
}

async function declareQueue(
  channel: OpenChannel,
  fields: Fields<'queue.declare'>,
): Promise<QueueSummary> {
  const { topology } = channel.session;
  const { durable, exclusive, autoDelete, arguments: args } = fields;
  const name = tidy(fields.queue);
  if (name === REPLY_TO) return { name, messages: 0, consumers: 1 };
  // A server declares a reply address to learn whether the requester is still there.
  if (fields.passive || name.startsWith(`${REPLY_TO}.`)) return topology.checkQueue(name);
  return topology.declareQueue({ name, durable, exclusive, autoDelete, arguments: args });
}

export const topologyCommands: Commands = {
  async 'exchange.declare'(channel, fields) {
    const { topology } = channel.session;
    const { type, durable, autoDelete, internal, arguments: args } = fields;
    const name = tidy(fields.exchange);
    if (fields.passive) await topology.checkExchange(name);
    else
      await topology.declareExchange({
        name,
        type,
        durable,
        autoDelete,
        internal,
        arguments: args,
      });
    if (!fields.nowait) channel.send('exchange.declare-ok', {});
  },

  async 'exchange.delete'(channel, { exchange, ifUnused, nowait }) {
    await channel.session.topology.deleteExchange(tidy(exchange), { ifUnused });
    if (!nowait) channel.send('exchange.delete-ok', {});
  },

  async 'exchange.bind'(channel, fields) {
    await channel.session.topology.bind(exchangeBinding(fields));
    if (!fields.nowait) channel.send('exchange.bind-ok', {});
  },

  async 'exchange.unbind'(channel, fields) {
    await channel.session.topology.unbind(exchangeBinding(fields));
    if (!fields.nowait) channel.send('exchange.unbind-ok', {});
  },

  async 'queue.declare'(channel, fields) {
    const summary = await declareQueue(channel, fields);
    channel.lastQueue = summary.name;
    if (!fields.nowait) channel.send('queue.declare-ok', summary);
  },

  async 'queue.bind'(channel, fields) {
    await channel.session.topology.bind(queueBinding(channel, fields));
    if (!fields.nowait) channel.send('queue.bind-ok', {});
  },

  async 'queue.unbind'(channel, fields) {
    await channel.session.topology.unbind(queueBinding(channel, fields));
    channel.send('queue.unbind-ok', {});
  },

  async 'queue.purge'(channel, { queue, nowait }) {
    const messages = await channel.session.topology.purgeQueue(channel.queueNamed(queue));
    if (!nowait) channel.send('queue.purge-ok', { messages });
  },

  async 'queue.delete'(channel, { queue, ifUnused, ifEmpty, nowait }) {
    const name = channel.queueNamed(tidy(queue));
    const messages = await channel.session.topology.deleteQueue(name, { ifUnused, ifEmpty });
    if (!nowait) channel.send('queue.delete-ok', { messages });
  },
};
