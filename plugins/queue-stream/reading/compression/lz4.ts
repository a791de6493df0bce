import { CHECKSUM_BYTES, Input, type Output, type Steps } from './buffers.js';

function lz4Length(input: Input, first: number): number {
  let length = first;
  for (let more = first === 15; more; ) {
    const byte = input.uint(1);
    length += byte;
    more = byte === 255;
  }
  return length;
}

function* lz4Block(input: Input, output: Output): Steps {
  while (!input.done) {
    const token = input.uint(1);
    output.add(input.bytes(lz4Length(input, token >> 4)));
    if (!input.done) output.repeat(input.uint(2), 4 + lz4Length(input, token & 15));
    if (output.endsStep()) yield;
  }
}

const LZ4_MAGIC = 0x184d2204;
const Lz4Flag = { dictionary: 1, checksum: 4, size: 8, blockChecksums: 16 } as const;
const LZ4_STORED = 2 ** 31;

export function* lz4(input: Input, output: Output): Steps {
  while (!input.done) {
    if (input.uint(4) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame');
    const flags = input.uint(1);
    if (flags & Lz4Flag.dictionary) throw new Error('it needs an LZ4 dictionary');
    input.skip(flags & Lz4Flag.size ? 10 : 2);
    for (let size = input.uint(4); size > 0; size = input.uint(4)) {
      if (size >= LZ4_STORED) output.add(input.bytes(size - LZ4_STORED));
      else yield* lz4Block(new Input(input.bytes(size)), output);
      if (flags & Lz4Flag.blockChecksums) input.skip(CHECKSUM_BYTES);
      yield;
    }
    if (flags & Lz4Flag.checksum) input.skip(CHECKSUM_BYTES);
  }
}
