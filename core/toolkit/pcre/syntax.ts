import type { ByteSet } from './byte-set.js';

export type Anchor =
  | 'start'
  | 'end'
  | 'end-or-final-newline'
  | 'line-start'
  | 'line-end'
  | 'word-boundary'
  | 'no-word-boundary';

/** A node of a pattern's syntax tree. The flags have been applied to it. */
export type Expression =
  | { kind: 'byte'; byte: number; otherCase: number }
  | { kind: 'set'; set: ByteSet }
  | { kind: 'anchor'; anchor: Anchor }
  | { kind: 'sequence'; items: Expression[] }
  | { kind: 'choice'; items: Expression[] }
  | { kind: 'repeat'; body: Expression; min: number; max: number; lazy: boolean }
  | { kind: 'capture'; body: Expression; group: number }
  | { kind: 'atomic'; body: Expression }
  | { kind: 'lookaround'; body: Expression; negated: boolean }
  /** Each alternative of a look-behind starts with this. */
  | { kind: 'step-back'; length: number }
  | { kind: 'reference'; group: number; caseless: boolean };

/** The parts that a match passes through, one after the other. */
function partsOf(node: Expression): Expression[] {
  if (node.kind === 'capture') return partsOf(node.body);
  const single = node.kind === 'choice' && node.items.length === 1;
  return single || node.kind === 'sequence' ? node.items.flatMap(partsOf) : [node];
}

/** The longest run of ASCII that every match is known to have. It may be empty. */
export function requiredText(node: Expression): string {
  let longest = '';
  let run = '';
  for (const part of partsOf(node)) {
    const plain = part.kind === 'byte' && part.byte < 0x80 && part.byte === part.otherCase;
    run = plain ? run + String.fromCharCode(part.byte) : '';
    if (run.length > longest.length) longest = run;
  }
  return longest;
}

/** The fewest and the most bytes that an expression can match. */
export function lengthRange(node: Expression): [min: number, max: number] {
  switch (node.kind) {
    case 'byte':
    case 'set':
      return [1, 1];
    case 'reference':
      return [0, Infinity];
    case 'capture':
    case 'atomic':
      return lengthRange(node.body);
    case 'repeat': {
      const [min, max] = lengthRange(node.body);
      return [min * node.min, max && node.max && max * node.max];
    }
    case 'sequence':
      return node.items.map(lengthRange).reduce(([a, b], [c, d]) => [a + c, b + d], [0, 0]);
    case 'choice':
      return node.items
        .map(lengthRange)
        .reduce(([a, b], [c, d]) => [Math.min(a, c), Math.max(b, d)]);
    default:
      return [0, 0];
  }
}
