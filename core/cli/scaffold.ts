import { mkdir, readdir, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { builtIns, publicApiUrl } from '../host/built-ins.js';
import { unlessMissing } from '../host/text-file.js';
import { BrokerError } from '../model/errors.js';
import { exchangeTypeFiles } from './scaffold-files.js';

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
  // The package depends on the copy of WarrenMQ that made it, and is linked to it as npm would.
  const home = resolve(fileURLToPath(publicApiUrl!), '../../..');
  const type = name.startsWith('x-') ? name : `x-${name}`;
  await mkdir(join(folder, 'node_modules'), { recursive: true });
  await symlink(home, join(folder, 'node_modules/warrenmq'), 'junction');
  for (const [file, text] of Object.entries(exchangeTypeFiles(name, type, home))) {
    await writeFile(join(folder, file), text);
  }
  console.log(`Created ./${name}, with the exchange type '${type}' in index.ts.

  cd ${name}
  npm test                   runs its tests
  warren-plugins enable .    adds it to the running broker`);
}
