import fs from 'node:fs';
import { promisify } from 'node:util';
import { appendDirectly, byteLength, readDirectly } from './direct-io.js';

export { byteLength };

export type OpenMode = 'read' | 'update' | 'create';

/** All that the storage asks of a file system, so that a test can put a faulty one in its place. */
export interface Disk {
  /** The names in a directory; none if there is no such directory. */
  list(directory: string): Promise<string[]>;
  /** Does nothing if the directory exists. */
  makeDirectory(directory: string): Promise<void>;
  /** Makes durable the names that were created, changed or removed in a directory. */
  syncDirectory(directory: string): Promise<void>;
  /** Synchronous, so that a reader holds its file before anyone can delete it. */
  open(path: string, mode: OpenMode): File;
  rename(from: string, to: string): Promise<void>;
  /** Does nothing if the file is gone. */
  remove(path: string): Promise<void>;
}

export interface File {
  size(): number;
  /** Fills `target`, with zeros for what lies past the end of the file. */
  read(target: Buffer, offset: number): Promise<void>;
  /** The same, for bytes that were written uncached, and will not be read again. */
  readUncached?(target: Buffer, offset: number): Promise<void>;
  /** Like `read`, for a few kilobytes that the caller cannot wait for. */
  readSync(target: Buffer, offset: number): void;
  /** Writes all of the parts, or throws. */
  write(parts: readonly Buffer[], offset: number): Promise<void>;
  /** The same at the end of the file, for bytes that nobody is about to read. */
  writeUncached?(parts: readonly Buffer[], offset: number): Promise<void>;
  truncate(size: number): Promise<void>;
  sync(): Promise<void>;
  close(): void;
}

/** Up to this size, a copy into the page cache is quicker than a trip to the thread pool. */
const MAX_INLINE_WRITE = 64 * 1024;
const FLAGS = { read: 'r', update: 'r+', create: 'w+' } as const;

const read = promisify(fs.read);
const writev = promisify(fs.writev);
const ftruncate = promisify(fs.ftruncate);
const fdatasync = promisify(fs.fdatasync);

export const isOutOfSpace = ({ code }: NodeJS.ErrnoException): boolean =>
  code === 'ENOSPC' || code === 'EDQUOT' || code === 'EFBIG';

class LocalFile implements File {
  constructor(private readonly descriptor: number) {}

  size(): number {
    return fs.fstatSync(this.descriptor).size;
  }

  async read(target: Buffer, offset: number): Promise<void> {
    for (let at = 0; at < target.length; ) {
      const wanted = target.length - at;
      const { bytesRead } = await read(this.descriptor, target, at, wanted, offset + at);
      if (bytesRead === 0) target.fill(0, at);
      at += bytesRead || target.length;
    }
  }

  async readUncached(target: Buffer, offset: number): Promise<void> {
    if (!(await readDirectly(this.descriptor, target, offset))) await this.read(target, offset);
  }

  readSync(target: Buffer, offset: number): void {
    for (let at = 0; at < target.length; ) {
      const bytesRead = fs.readSync(this.descriptor, target, at, target.length - at, offset + at);
      if (bytesRead === 0) target.fill(0, at);
      at += bytesRead || target.length;
    }
  }

  async write(parts: readonly Buffer[], offset: number): Promise<void> {
    const length = byteLength(parts);
    const written =
      length <= MAX_INLINE_WRITE
        ? fs.writevSync(this.descriptor, parts, offset)
        : (await writev(this.descriptor, parts, offset)).bytesWritten;
    // A short write gives no error. Writing the rest either succeeds or throws the cause.
    if (written < length)
      await this.write([Buffer.concat(parts).subarray(written)], offset + written);
  }

  writeUncached(parts: readonly Buffer[], offset: number): Promise<void> {
    return appendDirectly(this.descriptor, parts, offset, (some, at) => this.write(some, at));
  }

  truncate(size: number): Promise<void> {
    return ftruncate(this.descriptor, size);
  }

  sync(): Promise<void> {
    return fdatasync(this.descriptor);
  }

  close(): void {
    fs.closeSync(this.descriptor);
  }
}

export const localDisk: Disk = {
  list: async (directory) => (fs.existsSync(directory) ? fs.promises.readdir(directory) : []),

  async makeDirectory(directory) {
    await fs.promises.mkdir(directory, { recursive: true, mode: 0o700 });
  },

  async syncDirectory(directory) {
    // Windows cannot sync a directory, and NTFS journals its names.
    if (process.platform === 'win32') return;
    const handle = await fs.promises.open(directory, 'r');
    await handle.sync().finally(() => handle.close());
  },

  open: (path, mode) => new LocalFile(fs.openSync(path, FLAGS[mode], 0o600)),
  rename: (from, to) => fs.promises.rename(from, to),
  remove: (path) => fs.promises.rm(path, { force: true }),
};
