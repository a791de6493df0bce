import { deepStrictEqual } from 'node:assert';
import { MemoryBudget, Message } from 'warrenmq';
import { inspectStorage } from '../../../plugins/storage-log/audit.js';
import { storageOptions } from '../../../plugins/storage-log/options.js';
import { FileStorage } from '../../../plugins/storage-log/storage.js';

export const SMALL = { segmentSize: 2048, syncInterval: 5, reclaimInterval: 2, cachedBacklog: 0 };

export const message = (body, properties) =>
  Message.create({ routingKey: 'key', body, properties });

export const inspect = (disk) => inspectStorage(disk, '/data');

/** Opens the storage and its log as the kernel does, and notes all that they say. */
export async function open(disk, options = SMALL, directory = '/data', tookOver = false) {
  const said = { warn: [], error: [], failing: [], congested: [] };
  const logger = { warn: (line) => said.warn.push(line), error: (line) => said.error.push(line) };
  const settings = storageOptions.parse(options);
  const storage = await FileStorage.open(
    disk,
    directory,
    settings,
    logger,
    new MemoryBudget(0),
    tookOver,
  );
  const rows = new Map(await storage.catalog.load());
  const log = await storage.openLog('main', {
    failing: (error) => said.failing.push(error?.code),
    congested: (congested) => said.congested.push(congested),
  });
  return {
    log,
    rows,
    said,
    catalog: storage.catalog,
    stream: (name = 'stream') =>
      storage.openStream('main', name, {
        grown() {},
        failing: (error) => said.failing.push(error?.code),
        congested: (congested) => said.congested.push(congested),
      }),
    add: (body, owner = 'queue') => log.append(owner, message(body), true, Infinity),
    bodies: async () => (await contents(log)).map(({ body }) => body),
    close: () => log.close().finally(() => storage.close()),
  };
}

/** Every entry of a log, with its owner and its body. */
export async function contents(log) {
  const entries = [];
  await log.replay((owner, entry) => entries.push({ owner, ...entry }));
  const messages = await log.read(entries.map(({ position }) => position));
  return entries.map((entry, index) => ({ ...entry, body: messages[index]?.body.toString() }));
}

/** The same entries without their bodies, as the index lists them. Their runs must add up. */
export async function listed(log) {
  const all = [];
  await log.replayRuns((owner, run) => {
    const entries = log.entriesBetween(owner, run.first, run.last);
    const deadlines = entries.map(({ deadline }) => deadline);
    const mixedPriorities = entries.some(({ priority }) => priority !== entries[0].priority);
    const totals = {
      first: entries[0].position,
      last: entries.at(-1).position,
      count: entries.length,
      bodyBytes: entries.reduce((sum, { bodySize }) => sum + bodySize, 0),
      earliestDeadline: Math.min(...deadlines),
      latestDeadline: Math.max(...deadlines),
      mixedPriorities,
      ...(!mixedPriorities && { priority: entries[0].priority }),
      waiting: entries.some(({ notBefore }) => notBefore !== 0),
    };
    deepStrictEqual({ ...run }, { ...run, ...totals });
    for (const entry of entries) all.push({ owner, ...entry });
  });
  return all.sort((one, other) => one.position - other.position);
}

/** Every entry of a log, which its index and its segments must agree on. */
export async function agreedContents(log) {
  const indexed = await listed(log);
  const entries = await contents(log);
  deepStrictEqual(
    indexed,
    entries.map(({ body, ...entry }) => entry),
  );
  return entries;
}

/** Deletes some of the indexes, as in a directory of an older release, and damages others. */
export function harmIndexes(disk) {
  for (const [path, node] of disk.files(/index$/)) {
    const harm = disk.random.pick(['delete', 'flip', 'none', 'none']);
    if (harm === 'delete') disk.change([[path, undefined]]);
    else if (harm === 'flip') disk.flip(path, disk.random.below(node.cached.length));
  }
}

/** Every chunk of a stream, with its bytes as text. */
export async function chunksOf(stream, maxBytes = 10_000) {
  const all = [];
  for (let offset = 0; ; ) {
    const chunks = await stream.read(offset, maxBytes);
    if (chunks.length === 0) return all;
    for (const { bytes, ...chunk } of chunks) all.push({ ...chunk, text: bytes.toString() });
    offset = chunks.at(-1).offset + chunks.at(-1).count;
  }
}

export const numbered = (count, size = 100) =>
  Array.from({ length: count }, (_, index) => `message ${index} `.padEnd(size, '.'));
