import { drain, publish, setUp } from './broker.js';

/**
 * Binds a queue for each of `bindings`, a key or a table of arguments, through a real client.
 * `reached` publishes with a key or with headers, and names the queue of each copy.
 */
export async function bindAll(exchange, bindings) {
  const { ch } = await setUp();
  const split = (given) => (typeof given === 'string' ? [given, undefined] : ['', given]);
  for (const [queue, binding] of Object.entries(bindings)) {
    await ch.assertQueue(queue);
    await ch.bindQueue(queue, exchange, ...split(binding));
  }
  async function reached(message) {
    const [key, headers] = split(message);
    await publish(ch, exchange, key, 'body', { headers });
    const queues = [];
    for (const queue of Object.keys(bindings)) {
      queues.push(...(await drain(ch, queue)).map(() => queue));
    }
    return queues;
  }
  return { ch, reached };
}
