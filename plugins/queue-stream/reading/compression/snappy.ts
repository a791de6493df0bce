import { CHECKSUM_BYTES, Input, type Output, type Steps } from './buffers.js';

function* snappyBlock(input: Input, output: Output): Steps {
  // The block starts with its uncompressed size, as a varint.
  while (input.uint(1) >= 0x80);
  while (!input.done) {
    const tag = input.uint(1);
    const kind = tag & 3;
    const upper = tag >> 2;
    if (kind === 0) output.add(input.bytes(1 + (upper < 60 ? upper : input.uint(upper - 59))));
    else if (kind === 1) output.repeat(((upper >> 3) << 8) | input.uint(1), 4 + (upper & 7));
    else output.repeat(input.uint(kind === 2 ? 2 : 4), 1 + upper);
    if (output.endsStep()) yield;
  }
}

const SNAPPY_FRAMED = Buffer.from('\xff\x06\0\0sNaPpY', 'latin1');

/** Decodes the framed format, or else one bare block. */
export function* snappy(input: Input, output: Output): Steps {
  if (!SNAPPY_FRAMED.equals(input.data.subarray(0, SNAPPY_FRAMED.length)))
    yield* snappyBlock(input, output);
  while (!input.done) {
    const type = input.uint(1);
    const content = input.bytes(input.uint(3)).subarray(CHECKSUM_BYTES);
    if (type === 0) yield* snappyBlock(new Input(content), output);
    else if (type === 1) output.add(content);
    else if (type < 0x80) throw new Error('it has an unknown kind of Snappy block');
    yield;
  }
}
