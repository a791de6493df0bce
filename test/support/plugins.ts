import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratchDirectory, startBroker } from './broker.js';
import { root } from './process.js';

/** Every built-in plugin, with its folder. */
export function builtInPlugins() {
  const folders = ['plugins', 'protocols'].flatMap((parent) =>
    readdirSync(join(root, parent)).map((name) => `${parent}/${name}`),
  );
  const load = async (folder) => (await import(join(root, folder, 'index.ts'))).default;
  return Promise.all(folders.map(async (folder) => ({ folder, plugin: await load(folder) })));
}

/** Writes texts by their relative paths, and returns the folder. */
export function writeFiles(files, folder = scratchDirectory()) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** A broker that knows these plugin objects, and leaves it to the test to enable them. */
export function startWith(use, config = {}) {
  const off = Object.fromEntries(use.map(({ name }) => [name, false]));
  return startBroker({ ...config, use, plugins: { ...off, ...config.plugins } });
}

/** The source of a plugin whose command `version` prints the value of an expression. */
export const versioned = (expression, name = 'mine') =>
  `{ name: '${name}', setup(ctx) {
    ctx.command('${name}_version', { description: '', run: () => ({ text: ${expression} }) });
  } }`;

/** The source of the design's exchange type, with another test of the key if given. */
export const prefixSource = (method = 'startsWith') => `import type { Plugin } from 'warrenmq';
export default {
  name: 'exchange-prefix',
  setup(ctx) {
    ctx.exchangeType('x-prefix', (exchange) => ({
      route(message, to) {
        for (const binding of exchange.bindings) {
          if (message.routingKey.${method}(binding.key)) to(binding);
        }
      },
    }));
  },
} satisfies Plugin;
`;
