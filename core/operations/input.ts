import type { StandardSchema } from '../contracts/plugin.js';
import { invalid } from '../model/errors.js';

/** What reads the JSON later, such as the encoder of tables, is recursive. */
const MOST_LEVELS = 128;

/** What a schema makes of an operator's input. A refusal names `what`, and the field at fault. */
export async function parseInput<Output>(
  schema: StandardSchema<Output>,
  input: unknown,
  what: string,
): Promise<Output> {
  const result = await schema['~standard'].validate(input);
  if (!result.issues) return result.value;
  const { path = [], message } = result.issues[0]!;
  const field = path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.');
  throw invalid(field ? `${what}: ${field}: ${message}` : `${what}: ${message}`);
}

/** JSON that an operator has written. The refusal does not quote it, as it may hold a password. */
export function parseJson(text: string, what: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const reason = (error as Error).message.replace(/, (\.\.\.)?".*$/s, '');
    throw invalid(`${what} is not valid JSON: ${reason}`);
  }
  if (isDeeper(value, MOST_LEVELS)) throw invalid(`${what} has more than ${MOST_LEVELS} levels`);
  return value;
}

function isDeeper(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeper(inner, levels - 1));
}
