import { isUtf8 } from 'node:buffer';
import { sentFrameSize } from '../stomp/index.js';
import type { Framing } from '../websocket/index.js';

/**
 * Puts each frame, and each heart-beat, in a message of its own, as browsers' clients expect.
 * A browser closes the socket on a text message that is not UTF-8, so such a frame is binary.
 */
export function frameByFrame(frames: 'text' | 'binary'): Framing {
  return (send) => {
    const emit = (frame: Buffer): void => send(frame, frames === 'binary' || !isUtf8(frame));
    /** The pieces of a frame that several writes bring, and how many of its bytes are to come. */
    let pieces: Buffer[] = [];
    let missing = 0;

    return (bytes) => {
      for (let at = 0; at < bytes.length; ) {
        missing ||= sentFrameSize(bytes, at);
        const piece = bytes.subarray(at, at + missing);
        at += piece.length;
        missing -= piece.length;
        if (missing === 0 && pieces.length === 0) {
          emit(piece);
          continue;
        }
        pieces.push(piece);
        if (missing > 0) return;
        emit(Buffer.concat(pieces));
        pieces = [];
      }
    };
  };
}
