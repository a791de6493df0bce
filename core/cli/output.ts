import type { CommandResult } from '../contracts/commands.js';
import { printable } from '../host/logger.js';

export interface OutputFlags {
  readonly quiet?: boolean;
  readonly silent?: boolean;
  readonly tableHeaders: boolean;
  readonly formatter: 'table' | 'json';
}

/** A list as `rabbitmqctl` prints it: of typed arguments, of a policy's pairs, or of tags. */
function list(items: readonly unknown[]): string {
  if (!items.every(Array.isArray)) return `[${items.map(cell).join(', ')}]`;
  const parts = items.map((tuple) => tuple.map((part) => JSON.stringify(part)));
  return parts[0]?.length === 2
    ? `[${parts.map(([key, value]) => `{<<${key}>>, ${value}}`).join(', ')}]`
    : `[${parts.map(([name, , value]) => `{${name},${value}}`).join(',')}]`;
}

function cell(value: unknown): string {
  if (Array.isArray(value)) return list(value);
  return typeof value === 'object' && value !== null ? JSON.stringify(value) : String(value ?? '');
}

function asJson({ rows, data, failure }: CommandResult): string[] {
  if (failure) return [];
  if (data !== undefined || !rows) return [JSON.stringify(data ?? { result: 'ok' })];
  return ['[', ...rows.map((row, index) => (index > 0 ? ',' : '') + JSON.stringify(row)), ']'];
}

/** The lines that show a result, as `rabbitmqctl` would. */
export function outputLines(result: CommandResult, flags: OutputFlags): string[] {
  if (flags.formatter === 'json') return asJson(result);
  const { banner, columns = [], rows = [], text } = result;
  const { quiet, silent, tableHeaders } = flags;
  const banners = quiet || silent ? [] : [banner ?? []].flat().map(printable);
  const header = rows.length > 0 && tableHeaders && !silent ? [columns.join('\t')] : [];
  const table = rows.map((row) => columns.map((name) => printable(cell(row[name]))).join('\t'));
  return [banners, header, table, text ?? []].flat();
}
