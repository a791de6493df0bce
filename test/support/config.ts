import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { settle } from '../../core/cli/settings.js';
import { Assembly } from '../../core/host/assembly/assembly.js';
import { writeFiles } from './plugins.js';

/** Writes files to a new folder, and returns a function that gives the path of one. */
export function folderWith(files) {
  const folder = writeFiles(files);
  return (name = '') => join(folder, name);
}

/** Sets environment variables until the test ends. */
export function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** What `warren start` makes of its flags, once the plugins have accepted their options. */
export async function settled(flags) {
  const config = await settle(flags);
  await Assembly.of(config);
  return config;
}
