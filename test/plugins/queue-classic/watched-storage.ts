import { MemoryLog } from '../../../plugins/storage-memory/memory-log.js';
import { setUp } from '../../support/broker.js';

/** A log in memory that a test can look into, and make fail. */
class WatchedLog extends MemoryLog {
  events;
  positions = new Set();
  damaged = new Set();
  unreadable = false;
  /** What `sync` waits for. */
  disk = Promise.resolve();

  append(...entry) {
    const position = super.append(...entry);
    this.positions.add(position);
    return position;
  }

  remove(position) {
    this.positions.delete(position);
    super.remove(position);
  }

  sync() {
    return this.disk;
  }

  async read(positions) {
    if (this.unreadable) throw new Error('input/output error');
    const messages = await super.read(positions);
    return messages.map((one) => (this.damaged.has(String(one?.body)) ? undefined : one));
  }
}

export async function setUpWatched(options = {}) {
  const log = new WatchedLog();
  const storage = {
    name: 'storage-watched',
    provides: 'storage',
    setup: (ctx) =>
      ctx.storage({
        catalog: { load: async () => [], commit: async () => {} },
        openLog: async (_, events) => Object.assign(log, { events }),
        close: async () => {},
      }),
  };
  return { log, ...(await setUp({ use: [storage], plugins: { 'queue-classic': options } })) };
}
