import { describe, expect, it, vi } from 'vitest';
import { Message } from 'warrenmq';
import { startBroker } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

const COUNT = 70_000;

/** A session that holds more deliveries than any prefetch limit would let it. */
async function hoarding() {
  const setup = vi.fn();
  const broker = await startBroker({ use: [{ name: 'spy', setup }] });
  const [ctx] = setup.mock.calls[0];
  const overdue = vi.fn();
  const session = await openSession(ctx, { overdue });
  await session.topology.declareQueue({ name: 'work' });
  await session.consume('work', { deliver() {} });
  for (let number = 0; number < COUNT; number++) {
    await session.publish(Message.create({ routingKey: 'work', body: `${number}` }));
  }
  expect(session.unsettled).toBe(COUNT);
  return { broker, ctx, session, overdue };
}

describe('a session with a great many deliveries', () => {
  it('has put them all back, in order, once it is closed', async () => {
    const { ctx, session } = await hoarding();
    const next = await openSession(ctx);
    await session.close();
    expect(await next.topology.checkQueue('work')).toMatchObject({ messages: COUNT });
    const numbers = [];
    await next.consume('work', { noAck: true, deliver: (one) => numbers.push(+one.message.body) });
    await expect.poll(() => numbers.length).toBe(COUNT);
    expect(numbers.findIndex((number, at) => number !== at)).toBe(-1);
  });

  it('passes them on in order to a consumer that was waiting', async () => {
    const { ctx, session } = await hoarding();
    const next = await openSession(ctx);
    const numbers = [];
    await next.consume('work', { noAck: true, deliver: (one) => numbers.push(+one.message.body) });
    const closed = session.close();
    await next.publish(Message.create({ routingKey: 'work', body: `${COUNT}` }));
    await closed;
    await expect.poll(() => numbers.length).toBe(COUNT + 1);
    expect(numbers.findIndex((number, at) => number !== at)).toBe(-1);
  });

  it('keeps its single active place until the messages of that queue are back', async () => {
    const { ctx, session } = await hoarding();
    const args = { 'x-single-active-consumer': true };
    await session.topology.declareQueue({ name: 'single', arguments: args });
    await session.consume('single', { prefetch: 1, deliver() {} });
    for (const body of 'ab') await session.publish(Message.create({ routingKey: 'single', body }));
    const next = await openSession(ctx);
    const bodies = [];
    await next.consume('single', { deliver: ({ message }) => bodies.push(`${message.body}`) });
    await session.close();
    await expect.poll(() => bodies).toEqual(['a', 'b']);
  });

  it('requeues in one call just those that it has not settled', async () => {
    const { session } = await hoarding();
    const acked = [1, 2, 500, COUNT - 1];
    for (const tag of acked) session.settle(tag, 'ack');
    session.settle(COUNT, 'requeue', true);
    expect(session.unsettled).toBe(0);
    await expect.poll(() => session.unsettled).toBe(COUNT - acked.length);
    expect(() => session.settle(3, 'ack')).toThrow('unknown delivery tag 3');
    session.settle(COUNT + 1, 'ack');
  });

  it('is told when the last of them is overdue', async () => {
    const { broker, session, overdue } = await hoarding();
    await session.topology.declareQueue({ name: 'urgent', arguments: { 'x-consumer-timeout': 1 } });
    await session.publish(Message.create({ routingKey: 'urgent', body: '' }));
    await session.get('urgent', false);
    await broker.clock.advance(5000);
    expect(overdue.mock.calls[0][1].message).toContain("queue 'urgent'");
  });
});
