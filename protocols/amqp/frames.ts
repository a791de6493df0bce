export const METHOD = 1;
export const HEADER = 2;
export const BODY = 3;
export const HEARTBEAT = 8;
export const FRAME_END = 0xce;
/** The type, the channel and the size, which lead every frame. */
export const FRAME_HEAD = 7;
/** The head and the end marker. */
export const FRAMING = FRAME_HEAD + 1;
/** The class, the weight and the body's size, which lead a content header. */
export const CONTENT_HEAD = 12;

// A frame's end marker and the next frame's type as one word. The channel goes in its low half.
export const THEN_HEADER = (FRAME_END << 24) | (HEADER << 16);
export const THEN_BODY = (FRAME_END << 24) | (BODY << 16);

export const readLong = (data: Buffer, at: number): number =>
  ((data[at]! << 24) | (data[at + 1]! << 16) | (data[at + 2]! << 8) | data[at + 3]!) >>> 0;
