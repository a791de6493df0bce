import { createContext, Script } from 'node:vm';
import { BrokerError } from './errors.js';

/** Whether a regular expression matches anywhere in a text. */
export type Pattern = (text: string) => boolean;

const TIME_LIMIT = 40;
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
  const { RE2JS } = await import('re2js');
  try {
    const linear = RE2JS.compile(source);
    return remembering((text) => linear.test(text));
  } catch {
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
  return (text) => {
    sandbox ??= { context: createContext(), script: new Script('expression.test(text)') };
    Object.assign(sandbox.context, { expression, text });
    try {
      return sandbox.script.runInContext(sandbox.context, { timeout: TIME_LIMIT });
    } catch (cause) {
      const reason = `the pattern '${source}' took more than ${TIME_LIMIT} ms to match`;
      throw new BrokerError('precondition-failed', reason, { cause });
    }
  };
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
