import { type BrokerError, invalid } from '../../message/errors.js';
import {
  ANY,
  type ByteSet,
  byteSet,
  category,
  complement,
  ESCAPED_CLASSES,
  NOT_NEWLINE,
  otherCase,
  POSIX_CLASSES,
} from './byte-set.js';
import { type Anchor, type Expression, lengthRange } from './syntax.js';

export type Variables = Readonly<Record<string, string>>;

const MAX_DEPTH = 250;
const MAX_COUNT = 65_535;
/** Added to a byte that is quoted or comes from a variable, so that no syntax matches it. */
const LITERAL = 0x100;

const CONTROL_ESCAPES: Readonly<Record<string, number>> = {
  a: 7,
  e: 27,
  f: 12,
  n: 10,
  r: 13,
  t: 9,
};
const ANCHOR_ESCAPES: Readonly<Record<string, Anchor>> = {
  A: 'start',
  G: 'start',
  z: 'end',
  Z: 'end-or-final-newline',
  b: 'word-boundary',
  B: 'no-word-boundary',
};

const QUANTIFIER = /(?:([*+?])|\{(\d+)(,(\d*))?\})([+?]?)/y;
const POSIX_CLASS = /\[([:.=])(\^?)((?:\\[\\\]]|(?!\[\1)[^\]])*?)\1\]/y;

const bytesOf = (text: string): string => Buffer.from(text).toString('latin1');
const asLiteral = (bytes: string): string =>
  bytes.replace(/./gs, (char) => String.fromCharCode(char.charCodeAt(0) | LITERAL));

/** Reads a PCRE pattern as bytes. It throws for a mistake, and for syntax that is not supported. */
export function parsePattern(source: string, variables: Variables = {}): Expression {
  const expanded = bytesOf(source).replace(/\{(\w+)\}/g, (whole, name: string) =>
    Object.hasOwn(variables, name) ? asLiteral(bytesOf(variables[name]!)) : whole,
  );
  return new Parser(expanded).parse();
}

class Parser {
  private at = 0;
  private depth = 0;
  private flags: ReadonlySet<string> = new Set();
  private groupCount = 0;
  /** The groups that have been closed, by number and by name. */
  private readonly groups = new Map<string, number>();

  constructor(private source: string) {}

  parse(): Expression {
    const items = this.alternatives();
    if (this.at < this.source.length) throw this.error("a ')' closes no group");
    return { kind: 'choice', items };
  }

  private alternatives(): Expression[] {
    const alternatives = [this.sequence()];
    while (this.take(/\|/y)) alternatives.push(this.sequence());
    return alternatives;
  }

  private sequence(): Expression {
    const items: Expression[] = [];
    for (this.skipIgnored(); !this.sees(/[|)]|$/y); this.skipIgnored()) {
      const flags = this.take(/\(\?([imsxU]*)(?:-([imsxU]*))?\)/y);
      if (flags) this.setFlags(flags);
      else items.push(this.quantified(this.atom()));
    }
    return { kind: 'sequence', items };
  }

  private quantified(body: Expression): Expression {
    this.skipIgnored();
    const found = body.kind !== 'anchor' && this.take(QUANTIFIER);
    if (!found) return body;
    const [, sign, from, comma, to, mode] = found;
    const min = sign ? Number(sign === '+') : Number(from);
    const max = sign === '?' ? 1 : sign || comma ? Number(to || Infinity) : min;
    if (min > max) throw this.error('the numbers in {} are out of order');
    if (Math.max(min, Number(to || 0)) > MAX_COUNT) throw this.error('a number in {} is too big');
    const lazy = mode !== '+' && (mode === '?') !== this.flags.has('U');
    const repeat: Expression = { kind: 'repeat', body, min, max, lazy };
    return mode === '+' ? { kind: 'atomic', body: repeat } : repeat;
  }

  private atom(): Expression {
    if (this.sees(QUANTIFIER)) throw this.error('there is nothing to repeat');
    if (this.sees(POSIX_CLASS))
      throw this.error('a POSIX class must be inside [], as in [[:alpha:]]');
    const multiline = this.flags.has('m');
    const char = this.source[this.at++]!;
    switch (char) {
      case '(':
        return this.group();
      case '[':
        return { kind: 'set', set: this.characterClass() };
      case '\\':
        return this.escape();
      case '.':
        return { kind: 'set', set: this.flags.has('s') ? ANY : NOT_NEWLINE };
      case '^':
        return { kind: 'anchor', anchor: multiline ? 'line-start' : 'start' };
      case '$':
        return { kind: 'anchor', anchor: multiline ? 'line-end' : 'end-or-final-newline' };
      default:
        return this.literal(char.charCodeAt(0) & 0xff);
    }
  }

  private literal(byte: number): Expression {
    return { kind: 'byte', byte, otherCase: this.flags.has('i') ? otherCase(byte) : byte };
  }

  private group(): Expression {
    if (this.take(/\?>/y)) return { kind: 'atomic', body: this.groupBody() };
    const flags = this.take(/\?([imsxU]*)(?:-([imsxU]*))?:/y);
    if (flags) return this.groupBody(flags);
    const lookaround = this.take(/\?(<?)([=!])/y);
    if (lookaround) {
      const body = this.groupBody();
      if (lookaround[1]) body.items = body.items.map((item) => this.behind(item));
      return { kind: 'lookaround', body, negated: lookaround[2] === '!' };
    }
    const named = this.take(/\?P?<([A-Za-z_]\w*)>|\?'([A-Za-z_]\w*)'/y);
    const unsupported = !named && this.sees(/[?*].?/y);
    if (unsupported) throw this.error(`'(${unsupported[0]}' is not supported`);
    const group = ++this.groupCount;
    const body = this.groupBody();
    for (const name of [String(group), named?.[1] ?? named?.[2]]) {
      if (name === undefined) continue;
      if (this.groups.has(name)) throw this.error(`two groups are named '${name}'`);
      this.groups.set(name, group);
    }
    return { kind: 'capture', body, group };
  }

  private groupBody(flags?: RegExpExecArray): Expression & { kind: 'choice' } {
    if (++this.depth > MAX_DEPTH) throw this.error('the groups are nested too deeply');
    const outerFlags = this.flags;
    if (flags) this.setFlags(flags);
    const items = this.alternatives();
    if (!this.take(/\)/y)) throw this.error("a ')' is missing");
    this.flags = outerFlags;
    this.depth--;
    return { kind: 'choice', items };
  }

  private behind(alternative: Expression): Expression {
    const [length, max] = lengthRange(alternative);
    if (length !== max) throw this.error('a look-behind must have a fixed length');
    return { kind: 'sequence', items: [{ kind: 'step-back', length }, alternative] };
  }

  private setFlags([, on = '', off = '']: RegExpExecArray): void {
    this.flags = new Set([...this.flags, ...on].filter((flag) => !off.includes(flag)));
  }

  private escape(): Expression {
    const anchor = this.take(/[AGzZbB]/y);
    if (anchor) return { kind: 'anchor', anchor: ANCHOR_ESCAPES[anchor[0]]! };
    if (this.take(/N(?!\{\D)/y)) return { kind: 'set', set: NOT_NEWLINE };
    const reference = this.take(/([1-9])(?!\d)|k<([A-Za-z_]\w*)>/y);
    if (reference) {
      const group = this.groups.get(reference[1] ?? reference[2]!);
      if (!group) throw this.error(`'\\${reference[0]}' must come after the group that it names`);
      return { kind: 'reference', group, caseless: this.flags.has('i') };
    }
    const escaped = this.escapedBytes();
    return typeof escaped === 'number' ? this.literal(escaped) : { kind: 'set', set: escaped };
  }

  /** The escapes that mean the same inside and outside a class. */
  private escapedBytes(): number | ByteSet {
    const numeric = this.take(/(0[0-7]{0,2})|x\{0*([\dA-Fa-f]{1,2})\}|x(?!\{)([\dA-Fa-f]{0,2})/y);
    if (numeric?.[1]) return Number.parseInt(numeric[1], 8);
    if (numeric) return Number.parseInt(numeric[2] || numeric[3] || '0', 16);
    const control = this.take(/c([A-Za-z])/y);
    if (control) return control[1]!.charCodeAt(0) & 0x1f;
    const property = this.take(/([pP])(?:\{(\^?)([^}]*)\}|(\w))/y);
    if (property) {
      const set = category(property[3] ?? property[4]!);
      if (!set) throw this.error(`'\\${property[0]}' is not supported`);
      return (property[1] === 'P') === (property[2] === '^') ? set : complement(set);
    }
    const char = this.source[this.at++];
    if (char === undefined) throw this.error("the pattern ends with a '\\'");
    if (!/[A-Za-z\d]/.test(char)) return char.charCodeAt(0) & 0xff;
    const known = CONTROL_ESCAPES[char] ?? ESCAPED_CLASSES.get(char);
    if (known === undefined) throw this.error(`'\\${char}' is not supported here`);
    return known;
  }

  private characterClass(): ByteSet {
    this.skipQuoting();
    const negated = this.take(/\^/y) !== null;
    const members = new Uint8Array(256);
    do {
      const first = this.classMember();
      if (typeof first !== 'number') {
        for (let byte = 0; byte < 256; byte++) members[byte]! |= first[byte]!;
        continue;
      }
      const last = this.take(/-(?!(?:\\E|\\Q\\E)*\])/y) ? this.classMember() : first;
      if (typeof last !== 'number' || last < first) throw this.error('a range in [] is invalid');
      for (let byte = first; byte <= last; byte++) {
        members[byte] = members[this.flags.has('i') ? otherCase(byte) : byte] = 1;
      }
    } while (!this.take(/\]/y));
    return byteSet((byte) => (members[byte] === 1) !== negated);
  }

  private classMember(): number | ByteSet {
    this.skipQuoting();
    const posix = this.take(POSIX_CLASS);
    let member: number | ByteSet;
    if (posix) member = this.posixClass(posix);
    else if (this.take(/\\b/y)) member = 8;
    else if (this.take(/\\/y)) member = this.escapedBytes();
    else if (this.at < this.source.length) member = this.source.charCodeAt(this.at++) & 0xff;
    else throw this.error("a ']' is missing");
    this.skipQuoting();
    return member;
  }

  private posixClass([whole, kind, negated, name = '']: RegExpExecArray): ByteSet {
    const eitherCase = this.flags.has('i') && (name === 'upper' || name === 'lower');
    const set = kind === ':' && POSIX_CLASSES.get(eitherCase ? 'alpha' : name);
    if (!set) throw this.error(`'${whole}' is not a POSIX class`);
    return negated ? complement(set) : set;
  }

  /** Passes over comments and, with the flag `x`, white space. */
  private skipIgnored(): void {
    do this.skipQuoting();
    while (this.take(/\(\?#[^)]*\)/y) || (this.flags.has('x') && this.take(/[\t-\r ]+|#[^\n]*/y)));
  }

  /** Passes over `\Q` and `\E`, and marks what stands between them as literal. */
  private skipQuoting(): void {
    for (;;) {
      const found = this.take(/\\E|\\Q(.*?)(?:\\E|$)/sy);
      if (!found) return;
      const quoted = asLiteral(found[1] ?? '');
      const start = this.at - quoted.length;
      this.source = this.source.slice(0, start) + quoted + this.source.slice(this.at);
      this.at = start;
    }
  }

  private sees(token: RegExp): RegExpExecArray | null {
    token.lastIndex = this.at;
    return token.exec(this.source);
  }

  private take(token: RegExp): RegExpExecArray | null {
    const found = this.sees(token);
    if (found) this.at += found[0].length;
    return found;
  }

  private error(reason: string): BrokerError {
    return invalid(`Invalid regular expression near byte ${this.at}: ${reason}`);
  }
}
