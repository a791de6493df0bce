import type { Writable } from 'node:stream';

/** More than this is not kept for a reader of the log that has stopped reading. */
const MAX_UNREAD_BYTES = 4 * 1024 * 1024;

/**
 * Has writes to a pipe, a socket or a terminal wait in memory when nobody reads, and not stop the
 * process. Node has no public way to ask for that. A file has no handle, and needs no reader.
 */
export function makeNonBlocking(stream: Writable): void {
  const { _handle: handle } = stream as { _handle?: { setBlocking?(blocking: boolean): void } };
  handle?.setBlocking?.(false);
}

function ignore(): void {}

/** Writes log lines to the standard error. Its reader may stall or go, and the broker runs on. */
export class LogOutput {
  private dropped = 0;

  /** `whenResumed` hears how many lines were dropped, once the reader has caught up. */
  constructor(private readonly whenResumed: (dropped: number) => void) {}

  write(line: string): void {
    const { stderr } = process;
    // A child process that inherits a pipe, as esbuild's does, makes it blocking for us too.
    if (!stderr.isTTY) makeNonBlocking(stderr);
    if (this.dropped > 0 || stderr.writableLength > MAX_UNREAD_BYTES) {
      // The callback of a write comes after those before it, even if the pipe has closed.
      if (this.dropped++ === 0) stderr.write('', () => this.resume());
      return;
    }
    if (!stderr.listeners('error').includes(ignore)) stderr.on('error', ignore);
    stderr.write(line);
  }

  private resume(): void {
    const { dropped } = this;
    this.dropped = 0;
    this.whenResumed(dropped);
  }
}
