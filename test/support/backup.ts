import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { attachedBytes } from '../../core/admin/attachment.js';
import { BlockWriter } from '../../core/admin/backup/file.js';
import { Assembly } from '../../core/host/assembly/assembly.js';
import { checkConfig } from '../../core/host/config/config.js';
import { restoreBackup } from '../../core/host/restore.js';
import { scratchDirectory } from './broker.js';

/** Begins a backup of a broker in this process. Nothing is copied until `finish` is called. */
export async function beginBackup(broker) {
  const step = (name, ...flags) => broker.command('backup', `--step=${name}`, ...flags, '-');
  const { leader, id } = (await step('begin')).data;
  const flags = [`--leader=${leader}`, `--id=${id}`];
  return {
    cancel: () => step('cancel', ...flags),
    async finish() {
      const path = join(scratchDirectory(), 'backup');
      const file = await open(path, 'w');
      try {
        const writer = await BlockWriter.start(file);
        for (let offset = 0, part; !part?.data.last; ) {
          part = await step('read', ...flags, `--offset=${offset}`);
          const bytes = attachedBytes(part);
          await writer.write(bytes);
          offset += bytes.length;
        }
        await writer.end();
      } finally {
        await file.close();
      }
      return path;
    },
  };
}

export const backUp = async (broker) => (await beginBackup(broker)).finish();

/** Restores a file, and resolves with the data directory. */
export async function restore(path, { data = scratchDirectory(), ...config } = {}, onProgress) {
  const checked = await checkConfig({ log: { level: 'silent' }, ...config, data });
  await restoreBackup(path, await Assembly.of(checked), onProgress);
  return data;
}
