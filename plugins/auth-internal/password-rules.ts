import { BrokerError, compilePattern } from 'warrenmq';
import type { UserInput } from './inputs.js';
import type { Options } from './options.js';

/** What the config asks of each new password, and how that is hashed. */
export type PasswordRules = Options['passwords'];

/** Why a password is not good enough, if it is not. The reason never repeats it. */
export async function weaknessOf(
  password: string,
  { minLength = 0, pattern }: PasswordRules,
): Promise<string | undefined> {
  if ([...password].length < minLength) return `it must have at least ${minLength} characters`;
  if (pattern === undefined || (await compilePattern(pattern))(password)) return undefined;
  return `it must match the pattern ${pattern}`;
}

/** Refuses a weak password, and chooses the hash for a good one. A given hash cannot be checked. */
export async function withPasswordRules<Input extends UserInput>(
  input: Input,
  rules: PasswordRules,
  place: string,
): Promise<Input> {
  if (!input.password) return input;
  const weakness = await weaknessOf(input.password, rules);
  if (weakness) {
    throw new BrokerError('precondition-failed', `${place}: the password is refused: ${weakness}`);
  }
  return { ...input, hashing_algorithm: input.hashing_algorithm ?? rules.hashingAlgorithm };
}
