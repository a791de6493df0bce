import { expect, test, vi } from 'vitest';
import { startBroker } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

test("a queue of the vhost's default type needs the right to write where it forwards", async () => {
  const open = vi.fn();
  const setup = vi.fn((ctx) => ctx.queueType('relay', { forwardsTo: (args) => args.to, open }));
  await startBroker({ use: [{ name: 'relay', setup }] });
  const [ctx] = setup.mock.calls[0];
  const { vhosts, users } = ctx.operations;
  await vhosts.set('/', { default_queue_type: 'relay' });
  await users.permissions.set('/', 'guest', { configure: '.*', write: '^$', read: '.*' });
  const { topology } = await openSession(ctx);
  await expect(
    topology.declareQueue({ name: 'q', durable: true, arguments: { to: 'amq.topic' } }),
  ).rejects.toThrow("write access to exchange 'amq.topic'");
  expect(open).not.toHaveBeenCalled();
});
