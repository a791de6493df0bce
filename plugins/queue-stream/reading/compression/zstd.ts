// Zstandard, as in RFC 8878, without dictionaries. Node 20 has no decoder, and a batch is untrusted:
// the work must be bounded by its size and that of its output, whatever lengths it claims. Matches
// are copied from the output itself, so the window that a frame asks for costs nothing.

import { CHECKSUM_BYTES, damaged, Input, type Output, type Steps } from './buffers.js';
import { BitReader, FseTable, HuffmanTable } from './zstd-entropy.js';

const MAGIC = 0xfd2fb528;
const MAX_BLOCK_BYTES = 128 * 1024;
/** Each block may bring tables, which take longer to build than its few bytes suggest. */
const MAX_BLOCKS = 8192;
/** A sequence can be coded in no bits. A batch may have this many, and one more for each bit. */
const BASE_SEQUENCES = 128 * 1024;
/** A higher code is a distance beyond the largest batch. */
const MAX_OFFSET_CODE = 25;

const FrameFlag = { checksum: 4, singleSegment: 32 } as const;
/** The types of a block, and of its literals. Only literals can reuse the previous table. */
const Type = { raw: 0, run: 1, compressed: 2 } as const;
const TableMode = { predefined: 0, run: 1, compressed: 2 } as const;

const times = (count: number, value: number): number[] => new Array<number>(count).fill(value);

/** One of the three numbers of a sequence. Its code gives a baseline, and how many bits to add. */
class SequenceField {
  private readonly baselines: number[];

  constructor(
    lowest: number,
    private readonly extraBits: readonly number[],
    private readonly predefined: FseTable,
    private readonly maxAccuracy: number,
  ) {
    this.baselines = [lowest];
    for (const count of extraBits) this.baselines.push(this.baselines.at(-1)! + 2 ** count);
  }

  readTable(input: Input, mode: number, previous: FseTable | undefined): FseTable {
    if (mode === TableMode.predefined) return this.predefined;
    if (mode === TableMode.run) return FseTable.constant(input.uint(1));
    if (mode === TableMode.compressed) {
      return FseTable.read(input, this.maxAccuracy, this.extraBits.length);
    }
    if (!previous) throw damaged();
    return previous;
  }

  readValue(code: number, bits: BitReader): number {
    if (code >= this.extraBits.length) throw damaged();
    return this.baselines[code]! + bits.read(this.extraBits[code]!);
  }
}

const LITERAL_LENGTH = new SequenceField(
  0,
  [...times(16, 0), 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16],
  new FseTable(
    6,
    [4, 3, times(11, 2), 1, 1, 1, times(9, 2), 3, 2, times(5, 1), times(4, -1)].flat(),
  ),
  9,
);
const MATCH_LENGTH = new SequenceField(
  3,
  [...times(32, 0), 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16],
  new FseTable(6, [1, 4, 3, ...times(6, 2), ...times(37, 1), ...times(7, -1)]),
  9,
);
const OFFSET = new SequenceField(
  1,
  Array.from({ length: MAX_OFFSET_CODE + 1 }, (_, code) => code),
  new FseTable(5, [...times(6, 1), 2, 2, 2, ...times(15, 1), ...times(5, -1)]),
  8,
);

/** What the frames of one batch may still have. */
interface Budget {
  blocks: number;
  sequences: number;
}

/** Decodes one frame. Its blocks may reuse the tables and the distances of those before them. */
class FrameDecoder {
  private huffman: HuffmanTable | undefined;
  private literalLengths: FseTable | undefined;
  private offsets: FseTable | undefined;
  private matchLengths: FseTable | undefined;
  private readonly recentDistances = [1, 4, 8];

  constructor(
    private readonly output: Output,
    private readonly budget: Budget,
  ) {}

  *decode(input: Input): Steps {
    if (input.uint(4) !== MAGIC) throw new Error('it is not a Zstandard frame');
    const flags = input.uint(1);
    // The window's size, the dictionary's id and the content's size are not needed.
    const singleSegment = flags & FrameFlag.singleSegment ? 1 : 0;
    input.skip(1 - singleSegment + [0, 1, 2, 4][flags & 3]!);
    input.skip([singleSegment, 2, 4, 8][flags >> 6]!);
    for (let last = false; !last; ) {
      const header = input.uint(3);
      last = (header & 1) === 1;
      this.decodeBlock(input, (header >> 1) & 3, header >> 3);
      yield;
    }
    if (flags & FrameFlag.checksum) input.skip(CHECKSUM_BYTES);
  }

  private decodeBlock(input: Input, type: number, size: number): void {
    if (--this.budget.blocks < 0) throw new Error('it has too many Zstandard blocks');
    if (size > MAX_BLOCK_BYTES || type > Type.compressed) throw damaged();
    if (type === Type.raw) this.output.add(input.bytes(size));
    else if (type === Type.run) this.output.add(Buffer.alloc(size, input.uint(1)));
    else {
      const block = new Input(input.bytes(size));
      const literals = this.readLiterals(block);
      this.output.add(literals, this.runSequences(block, literals));
    }
  }

  private readLiterals(block: Input): Buffer {
    const first = block.uint(1);
    const type = first & 3;
    const format = (first >> 2) & 3;
    if (type === Type.raw || type === Type.run) {
      const size = format & 1 ? (first >> 4) + 16 * block.uint(format === 1 ? 1 : 2) : first >> 3;
      if (size > MAX_BLOCK_BYTES) throw damaged();
      return type === Type.raw ? block.bytes(size) : Buffer.alloc(size, block.uint(1));
    }
    // Two sizes of the same width: the decoded one, and above it the compressed one.
    const sizes = (first >> 4) + 16 * block.uint([2, 2, 3, 4][format]!);
    const range = 2 ** [10, 10, 14, 18][format]!;
    const literals = Buffer.allocUnsafe(sizes % range);
    const streams = new Input(block.bytes(Math.floor(sizes / range)));
    if (type === Type.compressed) this.huffman = new HuffmanTable(streams);
    const { huffman } = this;
    if (!huffman) throw damaged();
    // There is one stream, or there are four, of which the first three have their sizes in front.
    const streamSizes = format === 0 ? [] : [streams.uint(2), streams.uint(2), streams.uint(2)];
    const quarter = Math.ceil(literals.length / 4);
    for (const [index, size] of streamSizes.entries()) {
      const target = literals.subarray(index * quarter, (index + 1) * quarter);
      huffman.decode(streams.bytes(size), target);
    }
    huffman.decode(streams.rest(), literals.subarray(streamSizes.length * quarter));
    return literals;
  }

  /** Each sequence copies some literals and then a match. Returns how many literals were used. */
  private runSequences(block: Input, literals: Buffer): number {
    const count = readSequenceCount(block);
    if (count === 0) return 0;
    this.budget.sequences -= count;
    if (this.budget.sequences < 0) throw new Error('it has too many Zstandard sequences');
    const modes = block.uint(1);
    this.literalLengths = LITERAL_LENGTH.readTable(block, modes >> 6, this.literalLengths);
    this.offsets = OFFSET.readTable(block, (modes >> 4) & 3, this.offsets);
    this.matchLengths = MATCH_LENGTH.readTable(block, (modes >> 2) & 3, this.matchLengths);
    const { literalLengths, offsets, matchLengths, output } = this;
    const bits = new BitReader(block.rest());
    let literalState = bits.read(literalLengths.accuracy);
    let offsetState = bits.read(offsets.accuracy);
    let matchState = bits.read(matchLengths.accuracy);
    let used = 0;
    for (let left = count; left > 0; left--) {
      const offset = OFFSET.readValue(offsets.symbols[offsetState]!, bits);
      const matchLength = MATCH_LENGTH.readValue(matchLengths.symbols[matchState]!, bits);
      const literalLength = LITERAL_LENGTH.readValue(literalLengths.symbols[literalState]!, bits);
      if (used + literalLength > literals.length) throw damaged();
      output.add(literals, used, used + literalLength);
      used += literalLength;
      output.repeat(this.distanceOf(offset, literalLength), matchLength);
      if (left === 1) break;
      literalState = literalLengths.next(literalState, bits);
      matchState = matchLengths.next(matchState, bits);
      offsetState = offsets.next(offsetState, bits);
    }
    bits.assertDone();
    return used;
  }

  /** The offsets 1 to 3 name a recent distance. The distance that is used moves to the front. */
  private distanceOf(offset: number, literalLength: number): number {
    const recent = this.recentDistances;
    const index = literalLength === 0 ? offset : offset - 1;
    if (index === 0) return recent[0]!;
    const distance = offset > 3 ? offset - 3 : index === 3 ? recent[0]! - 1 : recent[index]!;
    if (index > 1) recent[2] = recent[1]!;
    recent[1] = recent[0]!;
    recent[0] = distance;
    return distance;
  }
}

function readSequenceCount(block: Input): number {
  const first = block.uint(1);
  if (first < 128) return first;
  return first < 255 ? ((first - 128) << 8) + block.uint(1) : 0x7f00 + block.uint(2);
}

export function* zstd(input: Input, output: Output): Steps {
  const budget = { blocks: MAX_BLOCKS, sequences: BASE_SEQUENCES + 8 * input.data.length };
  while (!input.done) yield* new FrameDecoder(output, budget).decode(input);
}
