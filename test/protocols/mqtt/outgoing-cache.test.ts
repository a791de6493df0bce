import { expect, test } from 'vitest';
import { Message } from 'warrenmq';
import { OutgoingCache } from '../../../protocols/mqtt/mapping/outgoing.js';

test('cached topics stay whole, and pin no buffers that others have used', () => {
  const cache = new OutgoingCache();
  const topics = Array.from({ length: 3000 }, (_, number) => `gerät/${number}`);
  const encoded = topics.map((topic) => {
    Buffer.allocUnsafe(3000);
    return cache.of(Message.create({ routingKey: topic.replace('/', '.') })).topicBytes;
  });
  expect(encoded.map(String)).toEqual(topics);
  expect(new Set(encoded.map(({ buffer }) => buffer)).size).toBeLessThan(10);
});
