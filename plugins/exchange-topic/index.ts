import type { Binding, Plugin, Router } from 'warrenmq';
import * as z from 'zod';
import { TopicTrie } from './trie.js';

export { TopicTrie };

function topicRouter(): Router {
  const trie = new TopicTrie<Binding>();
  return {
    bind: (binding) => trie.add(binding.key, binding),
    unbind: (binding) => trie.delete(binding.key, binding),
    route: (message, to) => trie.match(message.routingKey, to),
  };
}

export default {
  name: 'exchange-topic',
  description: 'Routes by patterns of dotted words, with * and #',
  options: z.strictObject({}),
  setup(ctx) {
    ctx.exchangeType('topic', topicRouter, {
      standard: [{ name: 'amq.topic' }, { name: 'amq.rabbitmq.trace', internal: true }],
      topicPermissions: true,
    });
  },
} satisfies Plugin;
