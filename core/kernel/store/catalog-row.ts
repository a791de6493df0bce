// A row of the catalog as text. This is a stored format.
//
// A row without a bigint is plain JSON, whose numbers are all doubles, however many digits they
// have. Any other row is `TAGGED` and then JSON in which each string starts with a letter: `n`
// before the digits of a bigint, and `s` before text. So every value comes back with its type.

const TAGGED = '#';

function tag(_name: string, value: unknown): unknown {
  if (typeof value === 'bigint') return `n${value}`;
  return typeof value === 'string' ? `s${value}` : value;
}

function untag(_name: string, value: unknown): unknown {
  if (typeof value !== 'string') return value;
  return value.startsWith('n') ? BigInt(value.slice(1)) : value.slice(1);
}

export function encodeRow(row: unknown): string {
  try {
    return JSON.stringify(row);
  } catch {
    // It has met a bigint. Any other fault, such as a cycle, is thrown again.
    return TAGGED + JSON.stringify(row, tag);
  }
}

export function decodeRow(text: string): unknown {
  return text.startsWith(TAGGED) ? JSON.parse(text.slice(TAGGED.length), untag) : JSON.parse(text);
}
