import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Config } from '../config/config.js';
import { asMistake } from '../config/validation.js';
import { readText, unlessMissing, writeText } from '../text-file.js';

const VERSION = 1;

/** What `warren-plugins` has switched on. */
export interface Switched {
  /** The names in `enabled_plugins`, spelt as they are there. */
  readonly enabled: readonly string[];
  /** Where outside plugins were found, by their own names. */
  readonly paths: Readonly<Record<string, string>>;
  /** The config file of the last start, for commands that run while the broker is down. */
  readonly config?: string | undefined;
}

/** Where a node keeps these files. */
type Places = Pick<Config, 'data' | 'enabledPluginsFile'>;

export const enabledPluginsFile = ({ data = '', enabledPluginsFile }: Places): string =>
  enabledPluginsFile ?? join(data, 'enabled_plugins');
const sourcesFile = (data: string): string => join(data, 'plugin_sources.json');

/** Reads a list of Erlang atoms, such as `[rabbitmq_stomp,'web-mqtt'].` */
export function parseEnabled(text: string): string[] {
  const bare = text.replace(/%.*/g, '').trim();
  if (bare === '') return [];
  const list = /^\[([^[\]]*)\]\s*\.?$/.exec(bare)?.[1];
  if (list === undefined) throw new Error('expected one list, as in [rabbitmq_stomp,mqtt].');
  const items = list.split(',').map((item) => item.trim());
  return items.filter(Boolean).map((item) => {
    const name = /^(['"]?)([\w@/.-]+)\1$/.exec(item)?.[2];
    if (!name) throw new Error(`${JSON.stringify(item)} is not one name; is a comma missing?`);
    return name;
  });
}

export function formatEnabled(names: readonly string[]): string {
  return `[${names.map((name) => (/^[a-z]\w*$/.test(name) ? name : `'${name}'`)).join(',')}].\n`;
}

function parseSources(text: string): Omit<Switched, 'enabled'> {
  const { version, paths, config } = JSON.parse(text);
  if (version !== VERSION) throw new Error(`its format is ${version}, and ours is ${VERSION}`);
  return { paths, config };
}

function read<T>(file: string, parse: (text: string) => T): Promise<T | undefined> {
  return readText(file).then(parse, unlessMissing).catch(asMistake(file));
}

export async function readSwitched(places: Places): Promise<Switched> {
  const { data } = places;
  if (data === undefined) return { enabled: [], paths: {} };
  const enabled = (await read(enabledPluginsFile(places), parseEnabled)) ?? [];
  return { enabled, paths: {}, ...(await read(sourcesFile(data), parseSources)) };
}

export async function writeSources(data: string, { paths, config }: Switched): Promise<void> {
  await mkdir(data, { recursive: true, mode: 0o700 });
  const text = JSON.stringify({ version: VERSION, config, paths }, undefined, 2);
  await writeText(sourcesFile(data), `${text}\n`);
}

export async function writeSwitched(places: Places, switched: Switched): Promise<void> {
  // In this order, a crash between the two never leaves a name whose path is unknown.
  await writeSources(places.data!, switched);
  await writeText(enabledPluginsFile(places), formatEnabled(switched.enabled));
}
