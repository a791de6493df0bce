import type { Operations } from 'warrenmq';
import { openChannel, startBroker } from './broker.js';

/** A broker, a confirm channel, the broker's operations, and `warrenctl` without the process. */
export async function operate(config = {}) {
  let operations: Operations;
  const probe = {
    name: 'probe',
    setup(ctx) {
      operations = ctx.operations;
    },
  };
  const broker = await startBroker({ ...config, use: [probe, ...(config.use ?? [])] });

  /** Runs a command, with objects as JSON, and rejects if it fails in any way. */
  async function ctl(...words) {
    const argv = words.map((word) => (typeof word === 'string' ? word : JSON.stringify(word)));
    const result = await broker.command(...argv);
    if (result.failure) throw Object.assign(new Error(result.failure.reason), result.failure);
    return result;
  }
  /** The rows of a listing, each as its cells in the order of the columns. */
  async function table(...words) {
    const { columns, rows } = await ctl(...words);
    return rows.map((row) => columns.map((column) => row[column]));
  }
  /** Adds a user whose password is the name, and who may do anything in one vhost. */
  async function addUser(name, vhost = '/') {
    await ctl('add_user', name, name);
    await ctl('set_permissions', '-p', vhost, name, '.*', '.*', '.*');
  }
  return { broker, ch: await openChannel(broker), operations, ctl, table, addUser };
}

/** Resolves with the reason that the broker closes a connection for. */
export function closing(connection) {
  return new Promise((resolve) => connection.once('close', (error) => resolve(error?.message)));
}
