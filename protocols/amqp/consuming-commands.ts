import type { Commands } from './commands.js';
import { declareReplyQueue, REPLY_TO } from './direct-reply.js';
import { AmqpError } from './errors.js';
import { type EncodedTag, encodeTag } from './frame-writer.js';
import type { Fields } from './methods.js';
import { invalid, type OpenChannel } from './open-channel.js';

async function consume(
  channel: OpenChannel,
  queue: string,
  fields: Fields<'basic.consume'>,
): Promise<void> {
  const { link, session } = channel;
  let tag = '';
  let encodedTag: EncodedTag;
  await session.consume(queue, {
    tag: fields.tag,
    noAck: fields.noAck,
    exclusive: fields.exclusive,
    arguments: fields.arguments,
    prefetch: channel.prefetch,
    started(subscription) {
      tag = subscription.tag;
      encodedTag = encodeTag(tag);
      if (!fields.nowait) channel.send('basic.consume-ok', { tag });
    },
    deliver: (delivery) => link.writer.deliver(session.number, encodedTag, delivery),
    cancelled() {
      if (link.can('consumer_cancel_notify')) channel.send('basic.cancel', { tag, nowait: true });
    },
  });
}

async function consumeReplies(
  channel: OpenChannel,
  fields: Fields<'basic.consume'>,
): Promise<void> {
  if (!fields.noAck) throw invalid('reply consumer cannot acknowledge');
  if (channel.replyQueue) throw invalid('reply consumer already set');
  channel.replyQueue = await declareReplyQueue(channel.session.connection);
  await consume(channel, channel.replyQueue, fields);
}

function recover(channel: OpenChannel, { requeue }: Fields<'basic.recover'>): void {
  if (!requeue) throw new AmqpError('NOT_IMPLEMENTED', 'requeue=false');
  channel.session.settle(0, 'release', true);
}

export const consumingCommands: Commands = {
  'basic.qos'(channel, { size, count, global }) {
    if (size !== 0) throw new AmqpError('NOT_IMPLEMENTED', `prefetch_size!=0 (${size})`);
    // As in RabbitMQ, a limit for each consumer ends the channel's shared one.
    channel.session.sharedPrefetch = global ? count : 0;
    if (!global) channel.prefetch = count;
    channel.send('basic.qos-ok', {});
  },

  'basic.consume'(channel, fields) {
    if (fields.queue === REPLY_TO) return consumeReplies(channel, fields);
    return consume(channel, channel.queueNamed(fields.queue), fields);
  },

  async 'basic.cancel'(channel, { tag, nowait }) {
    const subscription = channel.session.subscriptions.get(tag);
    if (subscription?.queue.name === channel.replyQueue) channel.replyQueue = undefined;
    await subscription?.cancel();
    if (!nowait) channel.send('basic.cancel-ok', { tag });
  },

  // Some clients answer a cancel notification, although it asks them not to.
  'basic.cancel-ok'() {},

  async 'basic.get'(channel, { queue, noAck }) {
    const { session, link } = channel;
    const fetched = await session.get(channel.queueNamed(queue), noAck);
    if (fetched) link.writer.getOk(session.number, fetched, fetched.remaining);
    else channel.send('basic.get-empty', { clusterId: '' });
  },

  'basic.ack'(channel, { tag, multiple }) {
    channel.work.settle(tag, 'ack', multiple);
  },

  'basic.nack'(channel, { tag, multiple, requeue }) {
    channel.work.settle(tag, requeue ? 'requeue' : 'reject', multiple);
  },

  'basic.reject'(channel, { tag, requeue }) {
    channel.work.settle(tag, requeue ? 'requeue' : 'reject');
  },

  'basic.recover-async': recover,

  'basic.recover'(channel, fields) {
    recover(channel, fields);
    channel.send('basic.recover-ok', {});
  },
};
