import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzzing } from '../../support/fuzz.js';
import { startMqtt, subscriber } from './client.js';

const text = fc.string({ unit: 'grapheme', minLength: 1, maxLength: 8 });
const level = fc.oneof(fc.constantFrom('', 'a', 'b.c', 'x'.repeat(130)), text);
const topics = fc
  .array(level, { maxLength: 3 })
  .map((levels) => ['t', ...levels].join('/').replace(/[+#]/g, '_'));
const bytes = (limits) => fc.uint8Array(limits).map((array) => Buffer.from(array));
// Around the sizes at which a packet's length takes another byte.
const sizes = fc.oneof(fc.nat(140), fc.integer({ min: 16_350, max: 16_390 }));
const properties = fc.record(
  {
    payloadFormatIndicator: fc.boolean(),
    contentType: text,
    responseTopic: topics,
    correlationData: bytes({ minLength: 1 }),
    userProperties: fc.dictionary(text, text, { minKeys: 1 }),
  },
  { requiredKeys: [] },
);

test.each([4, 5])(
  'a PUBLISH of level %i is read and written as mqtt-packet does',
  async (version) => {
    const client = await subscriber(await startMqtt(), '#', { qos: 2 }, { version });
    const fields = fc.record({
      topic: topics,
      qos: fc.nat(2),
      payload: sizes.map((size) => Buffer.alloc(size, size)),
      properties: version === 5 ? properties : fc.constant({}),
    });
    const property = fc.asyncProperty(fields, async (sent) => {
      await client.publish(sent.topic, sent.payload, sent);
      const { topic, qos, payload, properties = {} } = await client.receive();
      expect({ topic, qos, properties }).toEqual({ ...sent, payload: undefined });
      expect(payload.equals(sent.payload)).toBe(true);
    });
    await fc.assert(property, fuzzing.runs(100));
  },
);

test('user properties keep their order and their empty values, which mqtt-packet loses', async () => {
  const client = await subscriber(await startMqtt(), 't');
  // b='', a='1', b='2'
  const packet = Buffer.from('3018000174142600016200002600016100013126000162000132', 'hex');
  const echo = new Promise((resolve) => client.socket.once('data', resolve));
  client.socket.write(packet);
  expect(await echo).toEqual(packet);
});
