import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { parseJson } from '../admin/input.js';
import type { Actor, Logger, Operations } from '../contracts/index.js';
import { BrokerError } from '../message/errors.js';
import type { Config } from './config/config.js';
import { mistake } from './config/validation.js';
import { readText } from './text-file.js';

const IMPORTER: Actor = { name: 'rmq-internal', interface: 'definitions' };

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const names = (await readdir(path)).filter((name) => name.endsWith('.json'));
  return names.sort().map((name) => join(path, name));
}

/** Imports the definitions that the config names, and resolves with the warnings. */
export async function loadDefinitions(
  config: Config,
  operations: Operations,
  log: Logger,
): Promise<string[]> {
  if (config.definitions === undefined) return [];
  const warnings: string[] = [];
  let file = resolve(config.directory, config.definitions);
  try {
    for (file of await filesAt(file)) {
      const report = await operations.definitions.import(
        parseJson(await readText(file), 'the file'),
        undefined,
        IMPORTER,
      );
      warnings.push(...report.warnings.map((warning) => `${file}: ${warning}`));
      log.info({ file }, 'definitions are imported');
    }
  } catch (error) {
    const { code, message } = BrokerError.from(error);
    // On a full disk the broker must still start, so that consumers can drain it.
    if (code === 'storage-failed') return warnings;
    const mistaken = mistake(config.origin, `${file}: ${message}`, ['definitions']);
    throw Object.assign(mistaken, { cause: error });
  }
  return warnings;
}
