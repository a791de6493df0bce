// Runs one benchmark with its flags or, with no name, each that docs/performance.md has figures of.
//
//   npm run bench -- [NAME [FLAGS]]
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const published = ['amqp', 'footprint'];

const asked = process.argv.slice(2);
for (const [name, ...flags] of asked.length > 0 ? [asked] : published.map((it) => it.split(' '))) {
  const script = fileURLToPath(new URL(`${name}.mjs`, import.meta.url));
  if (!existsSync(script)) throw new Error(`'${name}' is none of: ${published.join(', ')}`);
  console.log(`\n${[name, ...flags].join(' ')}`);
  const { status } = spawnSync(process.execPath, [script, ...flags], { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
}
