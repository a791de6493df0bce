import { hostname } from 'node:os';
import { mistake } from '../config/validation.js';

/** One `NAME=value` of a rabbitmq-env.conf. It has no value if only a shell could work that out. */
export interface Assignment {
  readonly value: string | undefined;
  readonly place: string;
}

const MAX_VALUE = 65_536;

const BLANK = /\s+|;|#.*/y;
const NAME = /(?:export[ \t]+)?(\w+)(?:[ \t]+=[ \t]*|=)/y;
const EXPANSION = /\$\{[^{}]*\}|\$\([^()]*\)|`[^`]*`|\$\w+/.source;
const PIECE = new RegExp(`'[^']*'|"(?:[^"\\\\]|\\\\.)*"|\\\\.|${EXPANSION}|[^\\s;'"\\\\]`, 'sy');
const IN_QUOTES = new RegExp(`\\\\[$\`"\\\\\\n]|${EXPANSION}`, 'g');
/** Commands that bear on no variable of ours. */
const HARMLESS = /(?:ulimit|umask|set|export)[ \t][^\n=]*(?=\n|$)/y;

/** Reads the assignments of a shell script, and refuses the rest, since it runs no shell. */
export function parseEnvFile(given: string, file: string): Map<string, Assignment> {
  const text = given.replace(/\r\n?/g, '\n');
  const assignments = new Map<string, Assignment>();
  let [at, line] = [0, 1];
  const next = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    at += match?.[0].length ?? 0;
    line += (match?.[0].split('\n').length ?? 1) - 1;
    return match;
  };
  const refusal = (reason: string): Error => mistake(`${file}, line ${line}`, reason);

  let known = true;
  let room = 0;
  const variable = (name: string): string | undefined => {
    if (assignments.has(name)) return assignments.get(name)!.value;
    if (Object.hasOwn(process.env, name)) return process.env[name];
    return name === 'HOSTNAME' ? hostname() : '';
  };
  const expand = (piece: string): string => {
    if (piece[0] === '\\') return piece.slice(1).replace('\n', '');
    const [, bare, name = bare, fallback] =
      /^\$(?:(\w+)|\{(\w+)(?::?-([^$`'"]*))?\})$/.exec(piece) ?? [];
    const value = name ? variable(name) : commandOutput(piece);
    known &&= value !== undefined;
    room -= value?.length ?? 0;
    if (room < 0) throw refusal(`a value has over ${MAX_VALUE} characters`);
    return value || (fallback ?? '');
  };
  const unquoted = (piece: string): string => {
    if (piece[0] === "'") return piece.slice(1, -1);
    if (piece[0] === '"') return piece.slice(1, -1).replace(IN_QUOTES, expand);
    known &&= !/^[(`|&<>]$/.test(piece);
    return piece.length > 1 ? expand(piece) : piece;
  };

  while (at < text.length) {
    if (next(BLANK) || next(HARMLESS)) continue;
    const name = next(NAME)?.[1];
    if (!name) {
      throw refusal('expected NAME=value, with quotes around any space; other shell is not run');
    }
    const place = `${file}, line ${line}: ${name}`;
    let value = text.startsWith('~/', at) && next(/~/y) ? (variable('HOME') ?? '') : '';
    [known, room] = [true, MAX_VALUE];
    for (let piece = next(PIECE); piece; piece = next(PIECE)) value += unquoted(piece[0]);
    if (/['"]/.test(text[at] ?? '')) throw refusal('a quote is not closed');
    assignments.set(name, { value: known ? value : undefined, place });
  }
  return assignments;
}

/** The one command that these files commonly use is `hostname`, for the name of the node. */
function commandOutput(piece: string): string | undefined {
  const command = piece.replace(/^\$\(|^`|[)`]$/g, '').trim();
  if (command === 'hostname') return hostname();
  return command === 'hostname -s' ? hostname().split('.')[0] : undefined;
}
