import { mkdir, readdir, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import manifest from '../../package.json' with { type: 'json' };
import { builtIns, publicApiUrl } from '../host/built-ins.js';
import { unlessMissing } from '../host/text-file.js';
import { BrokerError } from '../message/errors.js';
import { exchangeTypeFiles } from './scaffold-files.js';

/** Links WarrenMQ and its commands as `npm install` would, so that the package works at once. */
async function link(home: string, modules: string): Promise<void> {
  await mkdir(join(modules, '.bin'), { recursive: true });
  await symlink(home, join(modules, 'warrenmq'), 'junction');
  // On Windows a command needs a script around it, which only npm writes.
  if (process.platform === 'win32') return;
  for (const [command, file] of Object.entries(manifest.bin)) {
    await symlink(join('../warrenmq', file), join(modules, '.bin', command));
  }
}

/** Writes the package of a new exchange type to `./NAME`. */
export async function scaffoldExchangeType(name: string): Promise<void> {
  if (!/^[a-z][a-z0-9_-]{0,63}$/.test(name)) {
    const rule = 'it starts with a letter, and has lower-case letters, digits, - and _';
    throw new BrokerError('bad-usage', `'${name}' cannot name a package: ${rule}`);
  }
  if (builtIns.has(name)) throw new BrokerError('bad-usage', `'${name}' is a built-in plugin`);
  const folder = resolve(name);
  if ((await readdir(folder).catch(unlessMissing))?.length) {
    throw new BrokerError('precondition-failed', `${folder} exists, and is not empty`);
  }
  // The package depends on the copy of WarrenMQ that made it.
  const home = resolve(fileURLToPath(publicApiUrl!), '../../..');
  const type = name.startsWith('x-') ? name : `x-${name}`;
  await link(home, join(folder, 'node_modules'));
  for (const [file, text] of Object.entries(exchangeTypeFiles(name, type, home))) {
    await writeFile(join(folder, file), text);
  }
  console.log(`Created ./${name}, with the exchange type '${type}' in index.ts.

  cd ${name}
  npm test                       runs its tests
  npx warren-plugins enable .    adds it to the running broker`);
}
