import { appendFile, mkdir, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

/**
 * A file that moves to `PATH.1` when it is full, as that one does to `PATH.2`. It is opened for
 * each batch, so it may be deleted or moved at any time. Callers write one batch at a time.
 */
export class RotatingFile {
  constructor(
    readonly path: string,
    private readonly maxBytes: number,
    private readonly keep: number,
  ) {}

  /** No record is split between files, so only one that is larger than the limit exceeds it. */
  async append(records: readonly Buffer[]): Promise<void> {
    await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
    let size = (await stat(this.path).catch(unlessMissing))?.size ?? 0;
    let first = 0;
    for (const [index, record] of records.entries()) {
      if (size > 0 && size + record.length > this.maxBytes) {
        await this.write(records.slice(first, index));
        await this.rotate();
        first = index;
        size = 0;
      }
      size += record.length;
    }
    await this.write(records.slice(first));
  }

  private write(records: readonly Buffer[]): Promise<void> {
    return appendFile(this.path, Buffer.concat(records), { mode: 0o600 });
  }

  private async rotate(): Promise<void> {
    const pathOf = (age: number): string => (age === 0 ? this.path : `${this.path}.${age}`);
    await rm(pathOf(this.keep), { force: true });
    for (let age = this.keep; age > 0; age--) {
      await rename(pathOf(age - 1), pathOf(age)).catch(unlessMissing);
    }
  }
}
