import { expect, test, vi } from 'vitest';
import { Message } from 'warrenmq';
import { startBroker } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

async function withQueue() {
  const setup = vi.fn();
  await startBroker({ use: [{ name: 'spy', setup }] });
  const [ctx] = setup.mock.calls[0];
  const session = await openSession(ctx);
  await session.topology.declareQueue({ name: 'work' });
  return { ctx, session, message: Message.create({ routingKey: 'work' }) };
}

test('a connection that closes during an alarm lets go of the message that waits', async () => {
  const { ctx, session, message } = await withQueue();
  ctx.alarm('low on memory');
  const over = vi.fn();
  session.publish(message).then(over);
  await session.connection.close();
  await expect.poll(() => over).toHaveBeenCalled();
  expect(await ctx.vhosts.get('/').queue('work').backend.stats()).toMatchObject({ ready: 0 });
});

test('what a closing session puts back is not lost to its own consumer without acks', async () => {
  const { ctx, session, message } = await withQueue();
  await session.publish(message);
  await session.get('work', false);
  await session.consume('work', { noAck: true, deliver() {} });
  await session.close();
  expect(await (await openSession(ctx)).get('work', true)).toBeDefined();
});

test('a transaction that has lost a message to the close is not committed in part', async () => {
  const { ctx, session, message } = await withQueue();
  const transaction = session.transaction();
  await transaction.publish(message);
  const clear = ctx.alarm('low on memory');
  const waiting = transaction.publish(message);
  await session.close();
  clear();
  await waiting;
  await expect(transaction.commit()).rejects.toThrow('the session is closed');
  expect(await (await openSession(ctx)).get('work', true)).toBeUndefined();
});
