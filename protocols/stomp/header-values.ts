// Reads the flags and numbers in headers, in the spellings that clients' languages give them.

import { invalidHeader } from './errors.js';
import { type Headers, wholeNumber } from './frame.js';

const YES = ['1', 'yes', 'on'];
const NO = ['0', 'no', 'off'];

/**
 * `true` or `false`, in any letter case. RabbitMQ ignores words such as `1` and `no`, so those count
 * only where they ask for the `safe` value, the one that keeps messages.
 */
export function flagHeader(headers: Headers, name: string, safe?: boolean): boolean | undefined {
  const text = headers.get(name);
  if (text === undefined) return undefined;
  if (text === 'true') return true;
  const word = text.trim().toLowerCase();
  if (word === 'true' || word === 'false') return word === 'true';
  return safe !== undefined && (safe ? YES : NO).includes(word) ? safe : undefined;
}

/** A whole number, which may have a sign and spaces around it. */
export function integerOf(text: string): number | undefined {
  const trimmed = text.trim();
  const negative = trimmed.startsWith('-');
  const value = wholeNumber(negative || trimmed.startsWith('+') ? trimmed.slice(1) : trimmed);
  return value && negative ? -value : value;
}

export function numberHeader(headers: Headers, name: string): number | undefined {
  const text = headers.get(name);
  if (text === undefined) return undefined;
  const value = integerOf(text);
  if (value === undefined) throw invalidHeader(name, text, 'a whole number');
  return value;
}

/** One of a fixed set of words, all of which are in lower case. */
export function keywordHeader(headers: Headers, name: string): string | undefined {
  return headers.get(name)?.trim().toLowerCase();
}
