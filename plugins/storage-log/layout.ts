import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { CATALOG } from './catalog/commits.js';
import type { Disk } from './files/disk.js';
import { DRAFT, Folder } from './files/folder.js';

const FORMAT_FILE = 'format';
export const LOG_PREFIX = 'log-';
const FORMAT = 1;

/** Everything that this plugin stores is in one folder of the data directory. */
export const storageFolder = (disk: Disk, dataDirectory: string): Folder =>
  new Folder(disk, join(dataDirectory, 'storage'));

/** A log's name may be any text, so its folder is named by a hash. */
export const logFolder = (storage: Folder, name: string): Folder =>
  storage.child(LOG_PREFIX + createHash('sha256').update(name).digest('hex').slice(0, 16));

/** The format file comes last, so a storage that has one is complete. */
export async function writeFormat(folder: Folder): Promise<void> {
  await folder.sync();
  await folder.replace(FORMAT_FILE, (file) => file.write([Buffer.from(`${FORMAT}\n`)], 0));
  await folder.sync();
}

/** Whether the folder holds a storage. It throws if this version must leave that alone. */
export async function holdsStorage(folder: Folder): Promise<boolean> {
  const files = await folder.list();
  const path = folder.pathOf(FORMAT_FILE);
  if (!files.includes(FORMAT_FILE)) {
    if (files.every((file) => file === CATALOG || file.endsWith(DRAFT))) return false;
    throw new Error(`${path} is missing, so the files beside it cannot be read`);
  }
  const format = Number(await folder.read(FORMAT_FILE));
  if (Number.isInteger(format) && format > FORMAT) {
    throw new Error(
      `${folder.path} has storage format ${format}, and this version reads only format ${FORMAT}; ` +
        'run the newer WarrenMQ that wrote it',
    );
  }
  if (format !== FORMAT) throw new Error(`${path} is damaged: it should hold a format number`);
  if (!files.includes(CATALOG)) throw new Error(`${folder.pathOf(CATALOG)} is missing`);
  return true;
}
