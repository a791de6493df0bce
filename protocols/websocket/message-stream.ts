import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';

/** Sends a WebSocket message. */
type Send = (bytes: Buffer, binary: boolean) => void;

/** Turns the bytes that a protocol writes into messages. Each connection has its own. */
export type Framing = (send: Send) => (bytes: Buffer) => void;

/** As much as a socket reads at once. A protocol can pause between chunks, but not inside one. */
const MAX_CHUNK_BYTES = 64 * 1024;
const NORMAL_CLOSURE = 1000;
const GOING_AWAY = 1001;

/** A WebSocket as the stream of bytes that a protocol expects, with back-pressure both ways. */
export class MessageStream extends Duplex {
  private readonly frame: (bytes: Buffer) => void;
  private bytesSincePause = 0;

  /** `socket` is what lies under `ws`. It is corked so that many messages leave in one write. */
  constructor(
    private readonly ws: WebSocket,
    private readonly socket: Duplex,
    framing: Framing,
  ) {
    super({ allowHalfOpen: false });
    this.frame = framing((bytes, binary) => ws.send(bytes, { binary }));
    ws.on('message', (bytes: Buffer) => {
      for (let at = 0; at < bytes.length && !this.destroyed; at += MAX_CHUNK_BYTES) {
        if (!this.push(bytes.subarray(at, at + MAX_CHUNK_BYTES))) ws.pause();
      }
    });
    // `ws` gathers a whole message before it shows any, also while the protocol is not reading.
    socket.on('data', ({ length }: Buffer) => {
      this.bytesSincePause = this.isPaused() ? this.bytesSincePause + length : 0;
      if (this.bytesSincePause > MAX_CHUNK_BYTES) ws.pause();
    });
    this.on('resume', () => {
      if (this.readableLength < this.readableHighWaterMark) ws.resume();
    });
    // `ws` has told the client why, and closes next.
    ws.on('error', () => {});
    ws.on('close', () => {
      this.push(null);
      // As with a socket, the protocol hears of the close even while it is not reading.
      while (this.readableLength > 0 && this.read() !== null);
      this.destroy();
    });
    // Skip the pong while the socket is full, or a client that never reads could pile them up.
    ws.on('ping', (data) => socket.writableNeedDrain || ws.pong(data));
  }

  /** Closes without waiting for the client's answer, so that nothing more is delivered to it. */
  goAway(): void {
    this.ws.close(GOING_AWAY, 'the listener is closing');
    this.destroy();
  }

  override _read(): void {
    this.ws.resume();
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    const { socket } = this;
    socket.cork();
    for (const { chunk } of chunks) this.frame(chunk);
    socket.uncork();
    if (socket.writableNeedDrain) socket.once('drain', done);
    else done();
  }

  override _final(done: () => void): void {
    this.ws.close(NORMAL_CLOSURE);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.ws.terminate();
    done(error);
  }
}
