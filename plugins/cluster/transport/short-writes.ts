import type { Writable } from 'node:stream';

const MAX_WRITE_BYTES = 1024 * 1024;

/**
 * A TLS socket joins and encrypts all that has waited for it at once. After hundreds of publishers have
 * each added a message, that takes a long turn and two copies. This makes it go on in later turns.
 */
export function keepWritesShort(socket: Writable): void {
  const writeAtOnce = socket._writev?.bind(socket);
  if (!writeAtOnce) return;
  const write: typeof writeAtOnce = (chunks, done) => {
    let count = 0;
    for (let bytes = 0; bytes < MAX_WRITE_BYTES && count < chunks.length; count++) {
      bytes += chunks[count]!.chunk.length;
    }
    if (count === chunks.length) return writeAtOnce(chunks, done);
    const rest = chunks.slice(count);
    writeAtOnce(chunks.slice(0, count), (error) => (error ? done(error) : write(rest, done)));
  };
  socket._writev = write;
}
