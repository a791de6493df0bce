import { isInteger, stringify } from 'lossless-json';

// JSON in which an integer beyond 2^53 is a bigint. Exact reading and writing are several times
// slower than the built-in functions, so they get only the documents that those would get wrong.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
/** What lies between two values, and a value that is neither text, a list nor an object. */
const SEPARATORS = /[\s,:]*/y;
const SCALAR = /[^\s,\]}]+/y;
const LITERALS: Readonly<Record<string, boolean | null>> = { t: true, f: false, n: null };

/** A number of as many digits as 2^53 has. Text that looks like one only costs time. */
const LONG_NUMBER = /(?:^|[\s:,[])-?\d{16}/;

function numberOf(digits: string): number | bigint {
  const number = Number(digits);
  if (Number.isSafeInteger(number) || !Number.isFinite(number) || !isInteger(digits)) return number;
  // JavaScript writes doubles below 1e21 as digits. Beyond 64 bits they are read as doubles again.
  const integer = BigInt(digits);
  return BigInt.asIntN(64, integer) !== integer && String(number) === digits ? number : integer;
}

/** Reads text that is known to be valid JSON. */
class ExactReader {
  private at = 0;

  constructor(private readonly text: string) {}

  value(): unknown {
    const first = this.peek();
    if (first === '"') return this.string();
    if (first === '[') return this.list();
    if (first === '{') return this.object();
    const start = this.at;
    this.skip(SCALAR);
    return first in LITERALS ? LITERALS[first] : numberOf(this.text.slice(start, this.at));
  }

  private list(): unknown[] {
    const items: unknown[] = [];
    for (this.at++; this.peek() !== ']'; ) items.push(this.value());
    this.at++;
    return items;
  }

  private object(): object {
    const members: Record<string, unknown> = {};
    for (this.at++; this.peek() !== '}'; ) {
      const name = this.string();
      const value = this.value();
      if (!(name in members)) members[name] = value;
      else if (!Object.hasOwn(members, name)) {
        // An inherited name, such as `__proto__`, cannot simply be assigned.
        const member = { value, enumerable: true, writable: true, configurable: true };
        Object.defineProperty(members, name, member);
      }
    }
    this.at++;
    return members;
  }

  /** The built-in parser makes the string, in one piece. Adding up characters takes 30 B each. */
  private string(): string {
    const { text, at: start } = this;
    let end = text.indexOf('"', start + 1);
    if (text.charCodeAt(end - 1) === BACKSLASH) {
      end = start + 1;
      while (text.charCodeAt(end) !== QUOTE) end += text.charCodeAt(end) === BACKSLASH ? 2 : 1;
    }
    this.at = end + 1;
    return JSON.parse(text.slice(start, this.at));
  }

  private peek(): string {
    this.skip(SEPARATORS);
    return this.text[this.at]!;
  }

  private skip(pattern: RegExp): void {
    pattern.lastIndex = this.at;
    pattern.test(this.text);
    this.at = pattern.lastIndex;
  }
}

/**
 * Parses text that `JSON.parse` has accepted, exactly. Of two members with one name the first
 * counts, as in RabbitMQ.
 */
export function decodeJsonExactly(text: string): unknown {
  return new ExactReader(text).value();
}

export const mayHaveLargeInteger = (text: string): boolean => LONG_NUMBER.test(text);

/** As `JSON.parse`, but an integer beyond 2^53 becomes a bigint. */
export function decodeJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  return mayHaveLargeInteger(text) ? decodeJsonExactly(text) : value;
}

/** As `JSON.stringify`, but a bigint is written as its digits. */
export function encodeJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    return stringify(value, undefined, indent) as string;
  }
}
