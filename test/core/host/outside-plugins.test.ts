import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchDirectory, startBroker } from '../../support/broker.js';
import { versioned, writeFiles } from '../../support/plugins.js';

const esm = (expression, name) => `export default ${versioned(expression, name)};`;
const versionOf = async (broker) => (await broker.command('mine_version')).text;

// Each has the text ONE somewhere, which the test edits.
test.each([
  ['a TypeScript file', 'a.ts', { 'a.ts': `enum V { v = 'ONE' }\n${esm('V.v as string')}` }],
  ['a file with a BOM and CRLF', 'a.js', { 'a.js': `\ufeff// hello\r\n${esm("'ONE'")}\r\n` }],
  ['a CommonJS file', 'a.cjs', { 'a.cjs': `module.exports = ${versioned("'ONE'")}` }],
  [
    'a file that was compiled to CommonJS',
    'a.js',
    {
      'a.js': `exports.__esModule = true; exports.default = ${versioned("require('./b')")}`,
      'b.json': '"ONE"',
    },
  ],
  [
    'a file that imports its sibling',
    'my plugins/ä #1.ts',
    {
      'my plugins/ä #1.ts': `import { v } from './b.js';\n${esm('v')}`,
      'my plugins/b.ts': "export const v: string = await Promise.resolve('ONE');",
    },
  ],
  [
    'a folder whose module reads the file beside it',
    'p',
    {
      'p/index.ts': `import { v } from './lib/b';\n${esm('v')}`,
      'p/lib/b.ts': `import fs from 'fs';
        export const v: string = fs.readFileSync(new URL('v.txt', import.meta.url), 'utf8');`,
      'p/lib/v.txt': 'ONE',
    },
  ],
  [
    'a package with exports and a dependency',
    'node_modules/p',
    {
      'node_modules/p/package.json': '{ "name": "p", "type": "module", "exports": "./lib/a.js" }',
      'node_modules/p/lib/a.js': `import id from 'id'; import v from './b.js';\n${esm('id(v)')}`,
      'node_modules/p/lib/b.js': "export default 'ONE';",
      'node_modules/id/index.js': 'module.exports = (value) => value;',
    },
  ],
])('%s is enabled, and loaded afresh after an edit', async (_, path, files) => {
  const folder = writeFiles(files);
  const broker = await startBroker();
  await broker.enable(join(folder, path));
  expect(await versionOf(broker)).toBe('ONE');

  await broker.disable('mine');
  for (const [name, text] of Object.entries(files)) {
    writeFiles({ [name]: text.replace('ONE', 'TWO') }, folder);
  }
  await broker.enable('mine');
  expect(await versionOf(broker)).toBe('TWO');
});

test.each([
  ['has a syntax error', '\nexport default {{', /a\.ts:2: Expected/],
  ['throws as it loads', "throw new Error('boom')", /cannot be loaded: boom/],
  ['never finishes loading', 'await new Promise(() => {})', /loading timed out/],
  ['imports what is not installed', "import 'left-out'", /a\.ts:1: cannot find 'left-out'/],
  ['has no default export', 'export const plugin = {}', /default export must be a plugin/],
  [
    'is for a later API',
    "export default { name: 'a', apiVersion: 2, setup() {} }",
    /apiVersion is 2/,
  ],
  [
    'has no schema as options',
    "export default { name: 'a', options: {}, setup() {} }",
    /Standard Schema/,
  ],
  ["has a running plugin's name", esm('1', 'amqp'), /name 'amqp' is taken/],
  ["has a disabled plugin's alias", esm('1', 'rabbitmq_stomp'), /name 'rabbitmq_stomp' is taken/],
])('a file that %s changes nothing', async (_, source, reason) => {
  const data = writeFiles({ enabled_plugins: '[].', 'a.ts': source });
  const broker = await startBroker({ data, limits: { setupTimeout: 3000 } });
  const before = broker.footprint();
  await expect(broker.enable('stomp', join(data, 'a.ts'))).rejects.toThrow(reason);
  expect(broker.footprint()).toEqual(before);
  expect(readFileSync(join(data, 'enabled_plugins'), 'utf8')).toBe('[].');
});

test('a second file cannot take the name of one that runs, but can once it is disabled', async () => {
  const folder = writeFiles({ 'a.js': esm("'a'"), 'b.js': esm("'b'") });
  const broker = await startBroker();
  await broker.enable(join(folder, 'a.js'));
  await expect(broker.enable(join(folder, 'b.js'))).rejects.toThrow(/'mine' is taken by .*a\.js/);
  await broker.disable('mine');
  await broker.enable(join(folder, 'b.js'));
  expect(await versionOf(broker)).toBe('b');
});

test('an enabled file comes back after a restart, and one that has gone stops the start', async () => {
  const [data, file] = [scratchDirectory(), join(writeFiles({ 'a.js': esm("'a'") }), 'a.js')];
  const first = await startBroker({ data });
  await first.enable(file);
  await first.close();
  const second = await startBroker({ data });
  expect(await versionOf(second)).toBe('a');
  await second.close();

  rmSync(file);
  await expect(startBroker({ data })).rejects.toThrow(
    /enabled_plugins: plugin 'mine' is no longer at .*a\.js.*warren-plugins disable mine/,
  );
});
