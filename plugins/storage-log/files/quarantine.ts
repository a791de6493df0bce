import { crc32 } from 'node:zlib';
import type { Logger } from 'warrenmq';
import type { Folder } from './folder.js';
import type { Extent } from './scan.js';

/** Bytes of a file that cannot be used. */
export interface Damage extends Extent {
  readonly folder: Folder;
  readonly file: string;
  /** What is wrong, and its effect. */
  readonly problem: string;
  /** Whether it is a write that a crash cut off. Such bytes were never confirmed. */
  readonly torn?: boolean;
}

export const describeDamage = ({ folder, file, start, end, problem }: Damage): string =>
  `${folder.pathOf(file)}, ${end - start} bytes at offset ${start}: ${problem}`;

/** Reports bytes that cannot be used, and keeps a copy of them for an operator to look at. */
export class Quarantine {
  constructor(
    private readonly folder: Folder,
    private readonly logger: Logger,
  ) {}

  async add(damage: Damage): Promise<void> {
    const outcome = await this.copy(damage).catch(
      (error: Error) => `no copy could be set aside: ${error.message}`,
    );
    this.logger[damage.torn ? 'warn' : 'error'](`${describeDamage(damage)}; ${outcome}`);
  }

  private async copy({ folder, file, start, end }: Damage): Promise<string> {
    if (start === end) return 'there is nothing to set aside';
    const bytes = await folder.read(file, start, end);
    // The name depends on the bytes, so that each restart does not add a copy of the same damage.
    const name = `${folder.name}-${file}-${start}-${crc32(bytes).toString(16)}`;
    await this.folder.create();
    await this.folder.replace(name, (copy) => copy.write([bytes], 0));
    await this.folder.sync();
    return `set aside as ${this.folder.pathOf(name)}`;
  }
}
