import { once } from 'node:events';
import { describe, expect, it, vi } from 'vitest';
import { MemoryLog } from '../../../../plugins/storage-memory/memory-log.js';
import { connect, drain, openChannel, publish, put, setUp } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

/** A broker with the queues `stored` and `transient`, whose log can be made to fall behind. */
async function withSlowLog() {
  const log = new MemoryLog();
  let events;
  const setup = vi.fn((ctx) =>
    ctx.storage({
      catalog: { load: async () => [], commit: async () => {} },
      openLog: async (_, given) => {
        events = given;
        return log;
      },
      close: async () => {},
    }),
  );
  const { broker, ch } = await setUp({ use: [{ name: 'slow', provides: 'storage', setup }] });
  await ch.assertQueue('stored');
  await ch.assertQueue('transient', { durable: false });
  const fallBehind = () => {
    let catchUp;
    const synced = new Promise((resolve) => {
      catchUp = resolve;
    });
    log.sync = () => synced;
    events.congested(true);
    return () => {
      events.congested(false);
      catchUp();
    };
  };
  const stored = async () => (await ch.checkQueue('stored')).messageCount;
  return { broker, ch, ctx: setup.mock.calls[0][0], fallBehind, stored };
}

describe('a congested log', () => {
  it('holds up the publisher that has written to it, and no other', async () => {
    const { broker, ch, fallBehind, stored } = await withSlowLog();
    const catchUp = fallBehind();
    const confirms = put(await openChannel(broker), 'stored', 'abc', { persistent: true });
    await expect.poll(stored).toBe(1);

    expect(await put(ch, 'transient', 'xyz')).toEqual(['ack', 'ack', 'ack']);
    expect(await stored()).toBe(1);

    catchUp();
    expect(await confirms).toEqual(['ack', 'ack', 'ack']);
    expect(await drain(ch, 'stored')).toEqual(['a', 'b', 'c']);
  });

  it('holds up everyone once clients that connect for each message have sent 64 MiB', async () => {
    const { broker, ch, fallBehind, stored } = await withSlowLog();
    const catchUp = fallBehind();
    for (let sent = 1; sent <= 5; sent++) {
      const body = Buffer.alloc(15 * 1024 * 1024);
      void publish(await openChannel(broker), '', 'stored', body, { persistent: true });
      await expect.poll(stored).toBe(sent);
    }
    const confirm = publish(await openChannel(broker), '', 'transient', 'x');
    for (let trip = 0; trip < 20; trip++) await stored();
    expect((await ch.checkQueue('transient')).messageCount).toBe(0);

    catchUp();
    expect(await confirm).toBe('ack');
  });

  it('delays only the transactions that change it', async () => {
    const { broker, ctx, fallBehind, stored } = await withSlowLog();
    const catchUp = fallBehind();
    const commit = async (routingKey) => {
      const transaction = (await openSession(ctx)).transaction();
      await transaction.publish(ctx.message({ routingKey, properties: { deliveryMode: 2 } }));
      return transaction.commit();
    };
    const done = vi.fn();
    const slow = commit('stored').then(done);
    await expect.poll(stored).toBe(1);
    await commit('transient');
    expect(done).not.toHaveBeenCalled();

    catchUp();
    await slow;
    expect(await drain(await openChannel(broker), 'transient')).toHaveLength(1);
  });

  it('does not keep a waiting publisher from hearing of an alarm', async () => {
    const { broker, ctx, fallBehind, stored } = await withSlowLog();
    const catchUp = fallBehind();
    const connection = await connect(broker);
    const ch = await connection.createConfirmChannel();
    void publish(ch, '', 'stored', 'a', { persistent: true });
    const second = publish(ch, '', 'stored', 'b', { persistent: true });
    await expect.poll(stored).toBe(1);

    const blocked = once(connection, 'blocked');
    const clear = ctx.alarm('a drill');
    expect(await blocked).toEqual(['a drill']);
    clear();
    catchUp();
    expect(await second).toBe('ack');
  });
});
