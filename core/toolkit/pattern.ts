import { invalid } from '../message/errors.js';
import type { Variables } from './pcre/parser.js';

/** Whether a regular expression matches anywhere in a text. */
export type Pattern = (text: string) => boolean;

/** RabbitMQ's engine takes no longer pattern either. */
const MAX_LENGTH = 32_768;
const MAX_VERDICTS = 1024;

/**
 * Compiles a user's regular expression as RabbitMQ does: PCRE, on the bytes of UTF-8. It throws for
 * syntax that is not supported. A match throws if it takes too many steps, which in practice needs
 * a back-reference. `{name}` stands for the value of that variable, as text that matches only itself.
 */
export async function compilePattern(source: string, variables?: Variables): Promise<Pattern> {
  // Most brokers know no other patterns than these, and so never load the engine.
  if (source === '.*' || source === '') return () => true;
  // This is how a permission says "nothing", so unlike in PCRE it does not match a lone newline.
  if (source === '^$') return (text) => text === '';
  if (source.length > MAX_LENGTH) {
    throw invalid(`a pattern of ${source.length} characters is over the limit of ${MAX_LENGTH}`);
  }
  // JavaScript's own engine cannot be stopped, and gives much of PCRE's syntax another meaning.
  const [{ parsePattern }, { compileExpression }, { search }, { requiredText }] = await Promise.all(
    [
      import('./pcre/parser.js'),
      import('./pcre/compiler.js'),
      import('./pcre/matcher.js'),
      import('./pcre/syntax.js'),
    ],
  );
  const expression = parsePattern(source, variables);
  const program = compileExpression(expression);
  const matches = remembering((text) => {
    const verdict = search(program, Buffer.from(text));
    if (verdict !== undefined) return verdict;
    throw invalid(`the pattern '${source}' takes too many steps to match; simplify it`);
  });
  // A name is tried against many patterns, and lacks the plain text of most.
  const required = requiredText(expression);
  return (text) => text.includes(required) && matches(text);
}

function remembering(matches: Pattern): Pattern {
  const verdicts = new Map<string, boolean>();
  return (text) => {
    let verdict = verdicts.get(text);
    if (verdict === undefined) {
      verdict = matches(text);
      if (verdicts.size >= MAX_VERDICTS) verdicts.clear();
      if (text.length <= 255) verdicts.set(text, verdict);
    }
    return verdict;
  };
}
