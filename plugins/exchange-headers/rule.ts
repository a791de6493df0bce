import { isUtf8 } from 'node:buffer';
import { type Binding, type FieldValue, fieldIdentity, fieldType, type Table } from 'warrenmq';

/** A header that a binding asks for. Without a value, any value will do. */
export type Condition = readonly [name: string, value: string | undefined];

export interface Rule {
  readonly binding: Binding;
  /** Whether every condition must hold, or just one. */
  readonly all: boolean;
  readonly conditions: readonly Condition[];
}

const MODES = ['all', 'any', 'all-with-x', 'any-with-x'];

/** As in RabbitMQ, numbers of any width are alike, and so are a string and its bytes. */
export function comparable(value: FieldValue): string {
  if (typeof value === 'string') return `"${value}`;
  if (value instanceof Buffer && isUtf8(value)) return `"${value.toString()}`;
  return fieldIdentity(value);
}

export function ruleOf(binding: Binding): Rule {
  const mode = modeOf(binding.arguments);
  const counts = (name: string): boolean =>
    mode.endsWith('-with-x') ? name !== 'x-match' : !name.startsWith('x-');
  const conditions = Object.entries(binding.arguments)
    .filter(([name]) => counts(name))
    .map(([name, value]): Condition => [name, value == null ? undefined : comparable(value)]);
  return { binding, all: mode.startsWith('all'), conditions };
}

function modeOf(args: Table): string {
  const { 'x-match': mode = 'all' } = args;
  if (typeof mode !== 'string') {
    const type = fieldType(args, 'x-match');
    throw new Error(
      `Invalid x-match field type ${type} (value ${fieldIdentity(mode)}); expected longstr`,
    );
  }
  if (MODES.includes(mode)) return mode;
  const expected = 'all, any, all-with-x, or any-with-x';
  throw new Error(`Invalid x-match field value <<"${mode}">>; expected ${expected}`);
}
