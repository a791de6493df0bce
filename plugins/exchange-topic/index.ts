import type { Binding, Plugin, Router } from 'warrenmq';
import * as z from 'zod';
import { TopicTrie } from './trie.js';

export { TopicTrie };

function topicRouter(): Router {
  const trie = new TopicTrie<Binding>();
  return {
    bind: (binding) => trie.add(binding),
    unbind: (binding) => trie.delete(binding),
    route(message, to) {
      // A message with further keys is shown under each in turn, while its bytes stay the same.
      if (message.copyKeys) trie.match(message.routingKey, to);
      else trie.matchBytes(message.data, message.keyStart, message.keyEnd, to);
    },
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
