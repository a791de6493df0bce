import { createContext, Script } from 'node:vm';
import { BrokerError } from './errors.js';

/** Whether a regular expression matches anywhere in a text. */
export type Pattern = (text: string) => boolean;

/** RabbitMQ's engine takes no longer pattern either. */
const LONGEST = 32_768;
const TIME_LIMIT = 20;
/** A pattern that has run away gets less for a while, or a burst of names would add up to a stall. */
const PROBATION = { limit: 2, lasts: 1000 };
const MOST_VERDICTS = 1024;

let sandbox: { context: Record<string, unknown>; script: Script } | undefined;

/**
 * Compiles a regular expression that a user has supplied. Matching takes linear time. Look-ahead
 * and back-references need a backtracking engine, and there a match throws if it takes too long.
 */
export async function compilePattern(source: string): Promise<Pattern> {
  // Most brokers know no other patterns than these, and so never load the engine.
  if (source === '.*' || source === '') return () => true;
  if (source === '^$') return (text) => text === '';
  if (source.length > LONGEST) {
    const reason = `a pattern of ${source.length} characters is over the limit of ${LONGEST}`;
    throw new BrokerError('precondition-failed', reason);
  }
  const { RE2JS } = await import('re2js');
  try {
    const linear = RE2JS.compile(source);
    return remembering((text) => linear.test(text));
  } catch (cause) {
    // Compiling for backtracking cannot be cut off, and would take seconds.
    if (String(cause).includes('expression too large')) {
      throw new BrokerError('precondition-failed', 'the pattern repeats too much', { cause });
    }
    return remembering(backtracking(source));
  }
}

function backtracking(source: string): Pattern {
  const [, flags = '', rest = ''] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(source)!;
  let expression: RegExp;
  try {
    expression = new RegExp(rest, flags);
  } catch (cause) {
    throw new BrokerError('precondition-failed', BrokerError.from(cause).message, { cause });
  }
  let ranAwayAt = -Infinity;
  return (text) => {
    const trusted = performance.now() > ranAwayAt + PROBATION.lasts;
    const timeout = trusted ? TIME_LIMIT : PROBATION.limit;
    // The time also runs while the process waits for a core, so one miss proves nothing.
    const verdict = attempt(expression, text, timeout) ?? attempt(expression, text, timeout);
    if (verdict !== undefined) return verdict;
    if (trusted) ranAwayAt = performance.now();
    const reason = `the pattern '${source}' took more than ${timeout} ms to match`;
    throw new BrokerError('precondition-failed', reason);
  };
}

function attempt(expression: RegExp, text: string, timeout: number): boolean | undefined {
  sandbox ??= { context: createContext(), script: new Script('expression.test(text)') };
  Object.assign(sandbox.context, { expression, text });
  try {
    return sandbox.script.runInContext(sandbox.context, { timeout });
  } catch {
    return undefined;
  }
}

function remembering(matches: Pattern): Pattern {
  const verdicts = new Map<string, boolean>();
  return (text) => {
    let verdict = verdicts.get(text);
    if (verdict === undefined) {
      verdict = matches(text);
      if (verdicts.size >= MOST_VERDICTS) verdicts.clear();
      if (text.length <= 255) verdicts.set(text, verdict);
    }
    return verdict;
  };
}
