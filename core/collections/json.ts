import { isInteger, parse, stringify } from 'lossless-json';

// JSON in which an integer beyond 2^53 is a bigint. The library is several times slower than the
// built-in functions, so it gets only the documents that they would get wrong.

/** A number of as many digits as 2^53 has. Text that looks like one only costs time. */
const LONG_NUMBER = /(?:^|[\s:,[])-?\d{16}/;

function numberOf(digits: string): number | bigint {
  const number = Number(digits);
  if (Number.isSafeInteger(number) || !Number.isFinite(number) || !isInteger(digits)) return number;
  // JavaScript writes doubles below 1e21 as digits. Beyond 64 bits they are read as doubles again.
  const integer = BigInt(digits);
  return BigInt.asIntN(64, integer) !== integer && String(number) === digits ? number : integer;
}

/** Parses slowly and exactly. Of two members with one name the first counts, as in RabbitMQ. */
export function decodeJsonExactly(text: string): unknown {
  return parse(text, null, { parseNumber: numberOf, onDuplicateKey: ({ oldValue }) => oldValue });
}

export const mayHaveLargeInteger = (text: string): boolean => LONG_NUMBER.test(text);

/** As `JSON.parse`, but an integer beyond 2^53 becomes a bigint. */
export function decodeJson(text: string): unknown {
  return mayHaveLargeInteger(text) ? decodeJsonExactly(text) : JSON.parse(text);
}

/** As `JSON.stringify`, but a bigint is written as its digits. */
export function encodeJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    return stringify(value, undefined, indent) as string;
  }
}
