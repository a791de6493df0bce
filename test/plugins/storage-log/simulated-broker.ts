import { createTestBroker } from 'warrenmq/testing';
import { openStorage, storageOptions } from '../../../plugins/storage-log/storage.js';
import { SMALL } from './rig.js';

/** A whole broker that stores on this disk. `errors` gathers what its storage logs as such. */
export async function brokerOn(disk, config = {}, options = SMALL) {
  const errors = [];
  const logger = { warn() {}, error: (line) => errors.push(line) };
  let context;
  const storage = {
    name: 'storage-simulated',
    provides: 'storage',
    async setup(ctx) {
      context = ctx;
      ctx.storage(await openStorage(disk, '/data', storageOptions.parse(options), logger));
    },
  };
  const broker = await createTestBroker({ log: { level: 'silent' }, use: [storage], ...config });
  return Object.assign(broker, { ctx: context, errors });
}

/** A session as a protocol opens it. With no socket in between, a seed always plays out alike. */
export async function openSession({ ctx }) {
  const peer = { address: '127.0.0.1', port: 1, localAddress: '', localPort: 1, loopback: true };
  const user = await ctx.access.authenticate({ username: 'guest', password: 'guest' }, peer);
  const client = { congested: false, closed() {} };
  return (await ctx.connect({ protocol: 'test', peer, user, vhost: '/', client })).openSession();
}
