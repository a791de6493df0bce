import type { Disk, File } from './disk.js';

/**
 * A disk that refuses changes once `verify` throws. A sync is verified after it ends, so the data
 * that it confirms was in the file before any other node began to read.
 */
export function fencedDisk(disk: Disk, verify: () => void): Disk {
  const fenced =
    <Args extends unknown[]>(change: (...args: Args) => Promise<void>) =>
    async (...args: Args): Promise<void> => {
      verify();
      await change(...args);
    };
  const fencedFile = (file: File): File => ({
    size: () => file.size(),
    read: (target, offset) => file.read(target, offset),
    ...(file.readUncached && { readUncached: file.readUncached.bind(file) }),
    readSync: (target, offset) => file.readSync(target, offset),
    write: fenced((parts, offset) => file.write(parts, offset)),
    ...(file.writeUncached && { writeUncached: fenced(file.writeUncached.bind(file)) }),
    truncate: fenced((size) => file.truncate(size)),
    sync: () => file.sync().then(verify),
    close: () => file.close(),
  });
  return {
    list: (directory) => disk.list(directory),
    makeDirectory: fenced((directory) => disk.makeDirectory(directory)),
    syncDirectory: (directory) => disk.syncDirectory(directory),
    open(path, mode) {
      if (mode !== 'read') verify();
      return fencedFile(disk.open(path, mode));
    },
    rename: fenced((from, to) => disk.rename(from, to)),
    remove: fenced((path) => disk.remove(path)),
  };
}
