import { describe, expect, it, vi } from 'vitest';
import { collect, failureOf, openChannel, put, setUp } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

const MINUTE = 60_000;
const timeout = (minutes) => ({ 'x-consumer-timeout': minutes * MINUTE });

async function holding({ limits, queue, policy, consumer }) {
  const { broker, ch } = await setUp({ limits: { consumerTimeout: undefined, ...limits } });
  const definition = JSON.stringify({ 'consumer-timeout': policy * MINUTE });
  if (policy) await broker.command('set_policy', 'patience', '.*', definition);
  await ch.assertQueue('work', { arguments: queue });
  await put(ch, 'work', ['one', 'two']);
  const worker = await openChannel(broker);
  const messages = await collect(worker, 'work', { arguments: consumer });
  await expect.poll(() => messages.length).toBe(2);
  return { broker, ch, worker, messages };
}

describe('the acknowledgement time-out', () => {
  it.each([
    ['the default', {}, 30],
    ['the config', { limits: { consumerTimeout: 2 * MINUTE } }, 2],
    ['the queue', { limits: { consumerTimeout: MINUTE }, queue: timeout(3) }, 3],
    ['a policy', { policy: 4 }, 4],
    ['the lower of queue and policy', { queue: timeout(9), policy: 5 }, 5],
    ['the consumer', { queue: timeout(1), consumer: timeout(6) }, 6],
  ])('of %s closes the channel, and requeues', async (_, settings, minutes) => {
    const { broker, ch, worker } = await holding(settings);
    await broker.clock.advance((minutes - 0.5) * MINUTE);
    expect(await worker.checkQueue('work')).toMatchObject({ messageCount: 0 });
    const [error] = await Promise.all([failureOf(worker), broker.clock.advance(MINUTE)]);
    expect(error.code).toBe(406);
    expect(error.message).toContain(`timed out. Timeout value used: ${minutes * MINUTE} ms`);
    expect(await ch.checkQueue('work')).toMatchObject({ messageCount: 2, consumerCount: 0 });
  });

  it('counts from each delivery, and finds one behind those of a patient queue', async () => {
    const { broker, ch, worker } = await holding({});
    await ch.assertQueue('urgent', { arguments: timeout(1) });
    await put(ch, 'urgent', ['three', 'four']);
    for (const last of [false, true]) {
      const message = await worker.get('urgent');
      await broker.clock.advance(0.7 * MINUTE);
      if (!last) worker.ack(message);
      await worker.checkQueue('urgent');
    }
    const [error] = await Promise.all([failureOf(worker), broker.clock.advance(MINUTE)]);
    expect(error.message).toContain("queue 'urgent'");
  });

  it.each([
    ['does nothing about it', () => {}],
    ['throws', () => expect.fail('a fault of the protocol')],
  ])('goes on after an overdue delivery, if the protocol %s', async (_, react) => {
    const setup = vi.fn();
    const { broker, ch } = await setUp({
      limits: { consumerTimeout: MINUTE },
      use: [{ name: 'spy', setup }],
    });
    const overdue = vi.fn(react);
    const session = await openSession(setup.mock.calls[0][0], { overdue });
    await ch.assertQueue('work');
    const deliver = vi.fn();
    await session.consume('work', { deliver });
    for (const count of [1, 2]) {
      await put(ch, 'work', ['late']);
      await expect.poll(() => deliver.mock.calls.length).toBe(count);
      await broker.clock.advance(1.2 * MINUTE);
      expect(overdue).toHaveBeenCalledTimes(count);
      session.settle(0, 'reject', true);
    }
  });

  it('takes the largest 64-bit integer as it is', async () => {
    const never = { 'x-consumer-timeout': { '!': 'long', value: 2n ** 63n - 1n } };
    const { broker, worker } = await holding({
      limits: { consumerTimeout: MINUTE },
      consumer: never,
    });
    await broker.clock.advance(2 * MINUTE);
    expect(await worker.checkQueue('work')).toMatchObject({ consumerCount: 1 });
  });

  it('can be switched off', async () => {
    const { broker, worker } = await holding({ limits: { consumerTimeout: 0 } });
    await broker.clock.advance(40 * MINUTE);
    expect(await worker.checkQueue('work')).toMatchObject({ consumerCount: 1 });
  });
});
