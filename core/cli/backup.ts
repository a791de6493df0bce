import { type FileHandle, open, realpath, rename, rm, stat } from 'node:fs/promises';
import { constants } from 'node:os';
import { dirname } from 'node:path';
import { attachedBytes } from '../admin/attachment.js';
import type { BackupPart } from '../admin/backup/backup.js';
import { BlockWriter } from '../admin/backup/file.js';
import { Deferred } from '../collections/deferred.js';
import { waitAtMost } from '../collections/paced.js';
import { randomText } from '../collections/random.js';
import type { CommandResult } from '../contracts/index.js';
import { syncDirectory, unlessMissing } from '../host/text-file.js';
import { BrokerError } from '../message/errors.js';
import { megabytes, ProgressBar } from './progress-bar.js';
import { withTimeout } from './timeout.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** A node that does not hear the cancellation in this time gives the backup up by itself. */
const CANCEL_TIMEOUT_MS = 3000;
/** The file is synced as it grows, as one large sync would delay those of a broker on that disk. */
const SYNC_BYTES = 16 * 1024 * 1024;

type Ask = (argv: readonly string[]) => Promise<CommandResult>;

interface Options {
  readonly timeout: number | undefined;
  readonly showProgress: boolean;
}

/** `warrenctl backup`: fetches a backup into a draft, which gets the file's name once it is whole. */
export async function backUp(path: string, ask: Ask, options: Options): Promise<CommandResult> {
  const failed = (cause: Error): never => {
    throw new BrokerError('malformed', `${path}: ${cause.message}`, { cause });
  };
  const interrupted = new Deferred<CommandResult>();
  for (const signal of SIGNALS) {
    const failure = {
      status: 128 + constants.signals[signal],
      reason: 'the backup is interrupted',
    };
    process.once(signal, () => interrupted.resolve({ failure }));
  }
  const target = await targetOf(path).catch(failed);
  const draft = `${target}.${randomText(6)}.partial`;
  const file = await open(draft, 'wx', 0o600).catch(failed);
  const bar = options.showProgress ? new ProgressBar() : undefined;
  const download = new Download(ask, bar);
  try {
    const result = await withTimeout(
      [],
      options.timeout,
      Promise.race([download.into(file, path), interrupted.promise]),
    );
    if (result.failure) return result;
    await file.close();
    await rename(draft, target);
    await syncDirectory(dirname(target));
    return result;
  } catch (error) {
    if ('syscall' in Object(error)) failed(error as Error);
    throw error;
  } finally {
    const cancelled = download.cancel();
    bar?.end();
    await file.close().catch(() => {});
    await rm(draft, { force: true });
    await waitAtMost(CANCEL_TIMEOUT_MS, cancelled);
  }
}

/** The file that will be replaced. Renaming over a device or a link would destroy that. */
async function targetOf(path: string): Promise<string> {
  if (path === '' || path === '-') throw new Error('a backup needs the name of a file');
  const found = await stat(path).catch(unlessMissing);
  if (found && !found.isFile()) throw new Error('it is not a regular file');
  return found ? realpath(path) : path;
}

class Download {
  /** Resolves with the flags that name the backup. Absent unless the node holds one. */
  private backup: Promise<string[]> | undefined;
  private cancelled = false;

  constructor(
    private readonly ask: Ask,
    private readonly bar: ProgressBar | undefined,
  ) {}

  async into(file: FileHandle, path: string): Promise<CommandResult> {
    this.backup = this.step('begin', []).then(({ data }) => {
      const { leader, id } = data as { leader: string; id: string };
      return [`--leader=${leader}`, `--id=${id}`];
    });
    const backup = await this.backup;
    const writer = await BlockWriter.start(file);
    for (let offset = 0, synced = 0; !this.cancelled; ) {
      const part = await this.step('read', [...backup, `--offset=${offset}`]);
      const { copied, total, last } = part.data as Omit<BackupPart, 'bytes'>;
      const bytes = attachedBytes(part);
      await writer.write(bytes);
      offset += bytes.length;
      if (last) {
        this.backup = undefined;
        await writer.end();
        await file.sync();
        this.bar?.show('Backing up', 1, 1, `${copied} messages, ${megabytes(offset)}`);
        const { size } = await file.stat();
        const text = `Backed up ${copied} messages to "${path}" (${megabytes(size)}).`;
        return { text, data: { result: 'ok', file: path, messages: copied, bytes: size } };
      }
      // The bar is full only once the file is whole.
      const detail = `${copied} messages, ${megabytes(offset)}`;
      this.bar?.show('Backing up', copied, (total ?? Infinity) + 1, detail);
      if (offset - synced < SYNC_BYTES) continue;
      await file.datasync();
      synced = offset;
    }
    return {};
  }

  /** Tells the node to let go of what it holds for the backup. */
  async cancel(): Promise<void> {
    this.cancelled = true;
    await this.backup?.then((backup) => this.step('cancel', backup)).catch(() => {});
  }

  private step(step: string, flags: readonly string[]): Promise<CommandResult> {
    // The node has no use for the name of the file.
    return this.ask(['backup', `--step=${step}`, ...flags, '-']);
  }
}
