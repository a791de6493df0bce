import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { presets } from '../built-ins.js';
import { translateAccess, translateRestrictions } from './conf-access.js';
import { rules } from './conf-keys.js';
import { confFiles, readSettings, type Setting } from './conf-lines.js';
import { translateListeners } from './conf-listeners.js';
import { Translation, type Tree } from './translation.js';

/** Settings that ask for what is so anyway. */
const AS_IT_IS = {
  'log.console': /^true$/i,
  'log.file': /^false$/i,
  'definitions.import_backend': /^local_filesystem$/i,
};

/** Settings that a command makes here, and that the storage then keeps. */
const COMMANDS = {
  cluster_name: 'set_cluster_name NAME',
  default_queue_type: 'update_vhost_metadata VHOST --default-queue-type TYPE',
};

/** The config of ours that RabbitMQ's settings come to. */
function translate(settings: readonly Setting[], warn: (line: string) => void): Tree {
  const conf = new Translation(settings);
  translateAccess(conf);
  for (const [key, [path, read]] of Object.entries(rules)) conf.set(path, conf.get(key, read));
  translateListeners(conf);
  translateRestrictions(conf);
  for (const setting of settings) {
    const isThis = ([key]: [string, unknown]): boolean => key === setting.key.toLowerCase();
    const [, usual] = Object.entries(AS_IT_IS).find(isThis) ?? [];
    if (usual?.test(setting.value)) conf.read(setting, String);
    const [, command] = Object.entries(COMMANDS).find(isThis) ?? [];
    if (command) conf.ignore(setting, `it is set with 'warrenctl ${command}'`);
  }
  for (const { place } of settings.filter(({ value }) => /^".*"$/.test(value))) {
    warn(`${place}: as in RabbitMQ, double quotes are part of the value; single ones are not`);
  }
  for (const line of conf.warnings()) warn(line);

  // As in RabbitMQ, a plugin's settings do not switch it on.
  const standard: readonly string[] = presets.standard;
  for (const [name, options] of Object.entries((conf.config.plugins ?? {}) as Tree)) {
    if (!standard.includes(name))
      Object.assign(options as Tree, { enabled: false, ...Object(options) });
  }
  return conf.config;
}

/** Reads a rabbitmq.conf and the `conf.d` beside it, or a folder of such files. */
export async function readRabbitmqConf(path: string, warn: (line: string) => void): Promise<Tree> {
  const beside = (name: string): string[] =>
    basename(path) === 'rabbitmq.conf' ? [join(dirname(path), name)].filter(existsSync) : [];
  for (const file of beside('advanced.config')) {
    warn(`${file}: ignored, as Erlang terms are not supported`);
  }
  return translate(await readSettings([path, ...beside('conf.d')].flatMap(confFiles)), warn);
}
