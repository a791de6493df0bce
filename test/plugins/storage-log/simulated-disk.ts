import { basename, dirname } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { appendInBlocks } from '../../../plugins/storage-log/files/direct-io.js';
import { Random } from '../../support/random.js';

/** Far smaller than a real one, so that small writes are torn too. */
const SECTOR = 64;
const NOTHING = Buffer.alloc(0);

const failure = (code) => Object.assign(new Error(`${code}: simulated`), { code });

function resized(bytes, size) {
  const next = Buffer.alloc(size);
  bytes.copy(next);
  return next;
}

/** A file's bytes as a reader sees them, and as they are on the platter. */
class Inode {
  /** The sectors that a sync has yet to store. */
  dirty = new Set();

  constructor(bytes = NOTHING) {
    this.cached = bytes;
    this.stored = bytes;
  }

  write(bytes, offset) {
    this.cached = resized(this.cached, Math.max(this.cached.length, offset + bytes.length));
    bytes.copy(this.cached, offset);
    const last = Math.floor((offset + bytes.length - 1) / SECTOR);
    for (let sector = Math.floor(offset / SECTOR); sector <= last; sector++) this.dirty.add(sector);
  }

  /** What would be stored if the file had this size, and these sectors had been written out. */
  image(size, sectors) {
    const image = resized(this.stored, size);
    for (const sector of sectors) {
      this.cached
        .subarray(sector * SECTOR, (sector + 1) * SECTOR)
        .copy(image, Math.min(sector * SECTOR, size));
    }
    return image;
  }

  afterPowerCut(random) {
    const [least, most] = [this.stored.length, this.cached.length].sort((a, b) => a - b);
    const size = random.pick([least, most, most, least + random.below(most - least)]);
    const odds = random.pick([1, 2, 10, 1000]);
    const lucky = [...this.dirty].filter(() => !random.oneIn(odds));
    return new Inode(this.image(size, lucky));
  }
}

/**
 * A file system that promises no more than POSIX does. A power cut keeps any subset of the sectors
 * and of the changes to names that were not synced, and a failed sync forgets its sectors.
 */
export class SimulatedDisk {
  /** By path: an Inode, or 'directory'. */
  names = new Map([['/data', 'directory']]);
  storedNames = new Map(this.names);
  /** Changes to names that are not durable, each a list of [path, node] in one directory. */
  renames = [];
  capacity = Infinity;
  /** Called before each operation with its name and path. It may return an error code. */
  fault = () => undefined;
  /** The same for a read that does not wait. */
  syncFault = () => undefined;
  /** The odds that an operation fails while a crash is awaited; 0 for never. */
  failsOneIn = 0;
  /** A promise that every sync of a file waits for. */
  stall;
  /** Makes every sync of a file a lie. */
  ignoresSync = false;
  openFiles = 0;
  /** How much has been written past the page cache. */
  directBytes = 0;
  /** Set once the process that used this disk is no more. */
  dead = false;

  constructor(random = new Random(0)) {
    this.random = random;
  }

  files(pattern = /./) {
    return [...this.names].filter(([path, node]) => node !== 'directory' && pattern.test(path));
  }

  get used() {
    return this.files().reduce((sum, [, node]) => sum + node.cached.length, 0);
  }

  flip(path, offset) {
    const node = this.names.get(path);
    node.cached = Buffer.from(node.cached);
    node.cached[offset] ^= 1 << this.random.below(8);
    node.stored = node.cached;
  }

  /** Lets this many operations through, and resolves with the disk that a crash then leaves. */
  crashAfter(operations) {
    const { random } = this;
    let left = operations;
    return new Promise((resolve) => {
      this.fault = (operation) => {
        if (left-- === 0) resolve(random.oneIn(4) ? this.kill() : this.cutPower());
        const fails = this.failsOneIn && operation !== 'read' && random.oneIn(this.failsOneIn);
        return fails ? 'EIO' : undefined;
      };
    });
  }

  /** The disk as the next process finds it, when this one is killed. The page cache survives. */
  kill() {
    this.dead = true;
    const { names, storedNames, renames, ignoresSync } = this;
    const next = new SimulatedDisk(this.random);
    return Object.assign(next, { names, storedNames, renames, ignoresSync });
  }

  /** The disk as it is found after a power cut. */
  cutPower() {
    const next = this.kill();
    const names = new Map(this.storedNames);
    for (const change of this.renames) if (this.random.oneIn(2)) apply(names, change);
    next.names = new Map();
    for (const [path, node] of [...names].sort(([a], [b]) => a.length - b.length)) {
      if (path !== '/data' && !next.names.has(dirname(path))) continue;
      next.names.set(path, node === 'directory' ? node : node.afterPowerCut(this.random));
    }
    return Object.assign(next, { storedNames: new Map(next.names), renames: [] });
  }

  async list(directory) {
    await this.begin('list', directory);
    const paths = [...this.names.keys()].filter((path) => dirname(path) === directory);
    return paths.map((path) => basename(path));
  }

  async makeDirectory(directory) {
    await this.begin('makeDirectory', directory);
    if (!this.names.has(directory)) this.change([[directory, 'directory']]);
  }

  async syncDirectory(directory) {
    await this.begin('syncDirectory', directory);
    const isHere = ([[path]]) => dirname(path) === directory;
    for (const change of this.renames.filter(isHere)) apply(this.storedNames, change);
    this.renames = this.renames.filter((change) => !isHere(change));
  }

  async rename(from, to) {
    await this.begin('rename', to);
    this.change([
      [to, this.names.get(from)],
      [from, undefined],
    ]);
  }

  async remove(path) {
    await this.begin('remove', path);
    if (this.names.has(path)) this.change([[path, undefined]]);
  }

  open(path, mode) {
    if (this.dead) throw failure('EIO');
    if (mode === 'create' && !this.names.has(path)) this.change([[path, new Inode()]]);
    const node = this.names.get(path);
    if (!node) throw failure('ENOENT');
    if (mode === 'create') node.cached = NOTHING;
    this.openFiles++;
    const write = async (parts, offset) => {
      await this.begin('write', path);
      const bytes = Buffer.concat(parts);
      const free = this.capacity === Infinity ? Infinity : this.capacity - this.used;
      const room = Math.max(0, free) + node.cached.length - offset;
      if (room > 0) node.write(bytes.subarray(0, room), offset);
      if (room < bytes.length) throw failure('ENOSPC');
    };
    // It may be short. Its sectors wait in the disk's own cache, so they need a sync too.
    const writeDirect = async (parts, offset) => {
      const { random } = this;
      const bytes = Buffer.concat(parts);
      if (offset % SECTOR !== 0 || bytes.length % SECTOR !== 0) throw failure('EINVAL');
      const some = random.below(bytes.length);
      const length = random.oneIn(4) ? random.pick([some, some - (some % SECTOR)]) : bytes.length;
      if (length > 0) await write([bytes.subarray(0, length)], offset);
      this.directBytes += length;
      return length;
    };
    return {
      size: () => node.cached.length,
      close: () => this.openFiles--,
      read: async (target, offset) => {
        await this.begin('read', path);
        node.cached.subarray(offset).copy(target.fill(0));
      },
      readSync: (target, offset) => {
        const code = this.syncFault(path);
        if (code) throw failure(code);
        node.cached.subarray(offset).copy(target.fill(0));
      },
      write,
      writeUncached: (parts, offset) =>
        appendInBlocks(parts, offset, { blockBytes: SECTOR, writeDirect, writeCached: write }),
      truncate: async (size) => {
        await this.begin('truncate', path);
        node.cached = resized(node.cached, size);
        node.dirty.add(Math.floor(size / SECTOR));
      },
      sync: async () => {
        await this.begin('sync', path).catch((error) => {
          node.dirty.clear();
          throw error;
        });
        if (this.ignoresSync) return;
        node.stored = node.image(node.cached.length, node.dirty);
        node.dirty.clear();
      },
    };
  }

  change(change) {
    apply(this.names, change);
    this.renames.push(change);
  }

  /** Lets others run for a while, as a real operation does. A dead process never goes on. */
  async begin(operation, path) {
    if (!this.dead) for (let turns = this.random.below(3); turns > 0; turns--) await setImmediate();
    if (operation === 'sync' && this.stall) await this.stall;
    const code = this.dead ? undefined : this.fault(operation, path);
    if (this.dead) await new Promise(() => {});
    if (code) throw failure(code);
  }
}

function apply(names, change) {
  for (const [path, node] of change) {
    if (node) names.set(path, node);
    else names.delete(path);
  }
}
