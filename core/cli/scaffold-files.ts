const json = (value: object): string => `${JSON.stringify(value, undefined, 2)}\n`;

const plugin = (name: string, type: string): string => `import type { Plugin } from 'warrenmq';

export default {
  name: '${name}',
  description: 'Routes by the start of the routing key',
  setup(ctx) {
    ctx.exchangeType('${type}', (exchange) => ({
      // Call \`to\` for each binding that the message matches. The broker does the rest.
      route(message, to) {
        for (const binding of exchange.bindings) {
          if (message.routingKey.startsWith(binding.key)) to(binding);
        }
      },
    }));
  },
} satisfies Plugin;
`;

const test = (type: string): string => `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { exchangeTypeContract, tryRouting } from 'warrenmq/testing';

const subject = { config: { plugins: { './index.ts': {} } }, type: '${type}' };

test('a message goes to the bindings whose key starts its own', async () => {
  const reached = await tryRouting({
    ...subject,
    bindings: { europe: { key: 'eu.' }, america: { key: 'us.' } },
    messages: [{ routingKey: 'eu.paris' }, { routingKey: 'asia.tokyo' }],
  });
  assert.deepEqual(reached, [['europe'], []]);
});

// What every exchange type has to get right. Give it a binding, and a message that matches it.
exchangeTypeContract(test, {
  ...subject,
  binding: { key: 'eu.' },
  matching: { routingKey: 'eu.paris' },
});
`;

const readme = (name: string, type: string): string => `# ${name}

The exchange type \`${type}\` for WarrenMQ. It routes a message to each binding whose key is the
start of the message's routing key.

\`\`\`sh
npm test
npx warren-plugins enable .
\`\`\`

After editing \`index.ts\`, run \`npx warren-plugins disable ${name}\` and enable it again.
Exchanges and bindings stay meanwhile.
`;

/** The files of a new exchange type's package. `home` is the WarrenMQ that it depends on. */
export function exchangeTypeFiles(
  name: string,
  type: string,
  home: string,
): Record<string, string> {
  return {
    'index.ts': plugin(name, type),
    'index.test.js': test(type),
    'README.md': readme(name, type),
    '.gitignore': 'node_modules\n',
    'package.json': json({
      name,
      version: '0.1.0',
      description: `The exchange type ${type} for WarrenMQ`,
      type: 'module',
      main: 'index.ts',
      scripts: { test: 'node --test index.test.js' },
      devDependencies: { warrenmq: `file:${home}` },
    }),
    'tsconfig.json': json({
      compilerOptions: {
        module: 'NodeNext',
        target: 'ES2023',
        strict: true,
        noEmit: true,
        skipLibCheck: true,
      },
      include: ['*.ts'],
    }),
  };
}
