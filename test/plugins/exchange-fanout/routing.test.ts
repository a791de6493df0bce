import { expect, test } from 'vitest';
import { bindAll } from '../../support/routing.js';

test('each bound queue gets one copy, whatever the keys', async () => {
  const { ch, reached } = await bindAll('amq.fanout', { one: 'a', two: '' });
  await ch.bindQueue('one', 'amq.fanout', 'b');
  expect(await reached('c')).toEqual(['one', 'two']);
  await ch.unbindQueue('one', 'amq.fanout', 'a');
  await ch.deleteQueue('two');
  await ch.assertQueue('two');
  expect(await reached('c')).toEqual(['one']);
});
