import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './process.js';

const page = (name) => readFileSync(join(root, 'docs', `${name}.md`), 'utf8');

/** The fenced code of a page: all of it, or that in one language. */
export function codeBlocks(name, only) {
  return [...page(name).matchAll(/^```(\w+)\n(.*?)^```$/gms)]
    .map(([, language, code]) => ({ language, code }))
    .filter(({ language }) => only === undefined || language === only);
}

/** The tables of a page, each with the cells of its heading and of its rows. */
export function tables(name) {
  const cells = (line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim());
  return [...page(name).matchAll(/(?:^\|.*\n)+/gm)].map(([text]) => {
    const [heading, , ...rows] = text.trim().split('\n').map(cells);
    return { heading, rows };
  });
}

/** The names that a cell has as code, without their parameters. */
export const namesIn = (cell) => [...cell.matchAll(/`([\w-]+)[^`]*`/g)].map(([, name]) => name);

/** Each snippet of the plugin reference as a module. Most are only the body of a `setup`. */
export function pluginSnippets() {
  const whole = (code) => `import { type Binding, type Plugin, Receipt } from 'warrenmq';
    export default { name: 'snippet', async setup(ctx) {\n${code}} } satisfies Plugin;`;
  return ['plugin-api', 'errors']
    .flatMap((name) => codeBlocks(name, 'ts'))
    .map(({ code }) => (code.includes('export default') ? code : whole(code)));
}
