import { mistake } from '../config/validation.js';

/** An Erlang term, with the line that it starts on. A character, as in `$a`, is a number. */
export type Term = { readonly line: number } & (
  | { readonly kind: 'atom' | 'string' | 'binary' | 'number'; readonly text: string }
  | { readonly kind: 'list' | 'tuple'; readonly items: readonly Term[] }
  | { readonly kind: 'map'; readonly entries: readonly (readonly [Term, Term])[] }
  /** A reference to a function, as in `fun module:name/2`. */
  | { readonly kind: 'fun'; readonly text: string }
);

export const MAX_NESTING = 100;

const SPACE = /\s+|%[^\r\n]*/y;
const ATOM = /[a-zß-öø-ÿ][\w@À-ÖØ-öø-ÿ]*/y;
const RADIX_NUMBER = /([+-]?)(\d{1,2})#([\da-z_]{1,64})(?!\w)/iy;
const NUMBER = /[+-]?\d[\d_]*(?:\.\d[\d_]*(?:e[+-]?\d+)?)?/iy;
const FUN = /fun\s+(\w+:\w+\/\d+)/y;
const ESCAPE = /\\(?:([0-7]{1,3})|x([\da-fA-F]{2})|x\{([\da-fA-F]{1,6})\}|\^(.)|(.))/suy;
const ESCAPES: Readonly<Record<string, string>> = {
  b: '\b',
  d: '\x7f',
  e: '\x1b',
  f: '\f',
  n: '\n',
  r: '\r',
  s: ' ',
  t: '\t',
  v: '\v',
};

/** Reads the literal terms that `file:consult` takes. No error quotes the text: it may be secret. */
class TermParser {
  private at = 0;
  private line = 1;

  constructor(
    private readonly text: string,
    private readonly origin: string,
  ) {}

  whole(): Term {
    const term = this.term(0);
    this.expect('.', 'the term');
    this.skipSpace();
    if (this.at < this.text.length) this.fail("expected nothing after the closing '.'");
    return term;
  }

  private term(depth: number): Term {
    if (depth > MAX_NESTING) this.fail(`terms are nested more than ${MAX_NESTING} deep`);
    this.skipSpace();
    const { line } = this;
    const inner = (): Term => this.term(depth + 1);
    if (this.take('[')) return { kind: 'list', items: this.sequence(']', inner), line };
    if (this.take('{')) return { kind: 'tuple', items: this.sequence('}', inner), line };
    if (this.take('#{')) {
      const entries = this.sequence('}', () => {
        const key = inner();
        this.expect('=>', 'the key of a map');
        return [key, inner()] as const;
      });
      return { kind: 'map', entries, line };
    }
    if (this.take('<<')) {
      return { kind: 'binary', text: this.sequence('>>', () => this.segment()).join(''), line };
    }
    if (this.take("'")) return { kind: 'atom', text: this.quoted("'"), line };
    if (this.take('"')) return { kind: 'string', text: this.strings(), line };
    const number = this.number();
    if (number !== undefined) return { kind: 'number', text: number, line };
    const fun = this.match(FUN)?.[1];
    if (fun) return { kind: 'fun', text: fun, line };
    const atom = this.match(ATOM)?.[0];
    if (atom) return { kind: 'atom', text: atom, line };
    return this.fail(
      "expected a term; look for a ',' too many, or a capitalised word that needs single quotes",
    );
  }

  private sequence<Item>(end: string, item: () => Item): Item[] {
    const items: Item[] = [];
    if (this.take(end)) return items;
    do items.push(item());
    while (this.take(','));
    if (!this.take(end)) this.fail(`expected ',' or '${end}'`);
    return items;
  }

  private segment(): string {
    const isText = this.take('"');
    const given = isText ? this.strings() : this.number();
    if (given === undefined || !(isText || /^\d+$/.test(given))) {
      this.fail('expected a text in double quotes, or a byte');
    }
    const isUnicode = this.take('/utf8');
    if (isText) return given;
    return this.character(isUnicode ? Number(given) : Number(BigInt(given) % 256n));
  }

  /** Strings that follow each other are one. */
  private strings(): string {
    let text = this.quoted('"');
    while (this.take('"')) text += this.quoted('"');
    return text;
  }

  private quoted(quote: string): string {
    const { line } = this;
    let text = '';
    while (this.text[this.at] !== quote) {
      const next = this.nextCharacter();
      if (next === undefined) this.fail('a quote is not closed', line);
      text += next;
    }
    this.at++;
    return text;
  }

  private nextCharacter(): string | undefined {
    const escaped = this.match(ESCAPE);
    if (!escaped) return this.match(/./suy)?.[0];
    const [, octal, short, hex = short, control, other = ''] = escaped;
    if (octal) return this.character(Number.parseInt(octal, 8));
    if (hex) return this.character(Number.parseInt(hex, 16));
    if (control) return this.character(control.codePointAt(0)! % 32);
    return ESCAPES[other] ?? other;
  }

  private character(code: number): string {
    if (code > 0x10ffff) this.fail('there is no character with that number');
    return String.fromCodePoint(code);
  }

  /** In decimal, and as text, so that an integer of any size stays exact. */
  private number(): string | undefined {
    if (this.take('$')) return this.nextCharacter()?.codePointAt(0)?.toString();
    const [, sign, radix, digits] = this.match(RADIX_NUMBER) ?? [];
    if (!digits) return this.match(NUMBER)?.[0].replace(/^\+|_/g, '');
    let value = 0n;
    for (const digit of digits.replaceAll('_', '')) {
      const worth = Number.parseInt(digit, Number(radix));
      if (Number(radix) < 2 || Number.isNaN(worth)) this.fail(`expected a number in base ${radix}`);
      value = value * BigInt(radix!) + BigInt(worth);
    }
    return String(sign === '-' ? -value : value);
  }

  private expect(token: string, after: string): void {
    if (!this.take(token)) this.fail(`expected '${token}' after ${after}`);
  }

  private take(token: string): boolean {
    this.skipSpace();
    const found = this.text.startsWith(token, this.at);
    if (found) this.at += token.length;
    return found;
  }

  private skipSpace(): void {
    while (this.match(SPACE));
  }

  private match(pattern: RegExp): RegExpExecArray | undefined {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text);
    if (!found) return undefined;
    this.at = pattern.lastIndex;
    for (const character of found[0]) if (character === '\n') this.line++;
    return found;
  }

  private fail(reason: string, line = this.line): never {
    throw mistake(`${this.origin}, line ${line}`, reason);
  }
}

/** The one term of a text, which ends with a full stop. `origin` names the text in errors. */
export function parseTerm(text: string, origin: string): Term {
  return new TermParser(text, origin).whole();
}
