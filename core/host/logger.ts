import { pino } from 'pino';
import type { RootLogger } from '../kernel/kernel.js';
import type { Config } from './config.js';

/** Keeps what users have typed from breaking a line or steering a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

function asText(line: string): string {
  const { time, level, msg = '', err, ...fields } = JSON.parse(line);
  const pairs = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  const head = printable([time, level.padEnd(5), msg, ...pairs].join(' '));
  const trace: string[] = err === undefined ? [] : String(err?.stack || err).split('\n');
  return `${[head, ...trace.map(printable)].join('\n    ')}\n`;
}

/** Logs to standard error, as text for people or as JSON lines for collectors. */
export function createLogger({ level = 'warn', format }: Config['log']): RootLogger {
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => process.stderr.write(format === 'json' ? line : asText(line)) },
  );
}
