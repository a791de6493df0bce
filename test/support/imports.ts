import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { root } from './process.js';

const IMPORT = /(?:^(?:import|export|\})[^'\n]* from |^import |\bimport\()'([^'\s]+)'/gm;

/** Every import under a folder, types included. A relative one is given from the project's root. */
export function importsOf(folder) {
  const files = readdirSync(join(root, folder), { recursive: true })
    .filter((file) => /\.[jt]sx?$/.test(file))
    .map((file) => posix.join(folder, file));
  return files.flatMap((file) =>
    [...readFileSync(join(root, file), 'utf8').matchAll(IMPORT)].map(([, specifier]) => {
      const local = specifier.startsWith('.');
      return { file, local, target: local ? posix.join(dirname(file), specifier) : specifier };
    }),
  );
}
