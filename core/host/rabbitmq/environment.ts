import { existsSync } from 'node:fs';
import { dirname, extname, join, resolve } from 'node:path';
import { BrokerError } from '../../model/errors.js';
import { canonical } from '../built-ins.js';
import { type Config, configSchema } from '../config/config.js';
import { mistake } from '../config/validation.js';
import { readText } from '../text-file.js';
import { type Assignment, parseEnvFile } from './env-file.js';
import { put, type Tree } from './translation.js';
import { port, type Reader } from './values.js';

const ENV_FILE = 'rabbitmq-env.conf';

/** The variables that are options of a plugin, by their names without `RABBITMQ_`. */
const OPTIONS: Record<string, [plugin: string, option: string, read?: Reader]> = {
  NODE_PORT: ['amqp', 'port', port],
  NODE_IP_ADDRESS: ['amqp', 'host', (host) => (host === 'auto' ? undefined : host)],
  DEFAULT_USER: ['auth-internal', 'defaultUser.username'],
  DEFAULT_PASS: ['auth-internal', 'defaultUser.password'],
  DEFAULT_VHOST: ['auth-internal', 'defaultUser.vhost'],
};
const PLACES = ['NODENAME', 'CONFIG_FILE', 'ENABLED_PLUGINS_FILE', 'MNESIA_DIR', 'MNESIA_BASE'];

const shortName = (name: string): string => name.toUpperCase().replace(/^RABBITMQ_/, '');

const nodeName: Reader<string> = (name) => {
  const { error } = configSchema.shape.node.safeParse(name);
  if (error) throw new Error(error.issues[0]!.message);
  return name;
};

/** The `RABBITMQ_*` variables: those of the process, and under them those of a rabbitmq-env.conf. */
export class Environment {
  private constructor(
    private readonly assignments: ReadonlyMap<string, Assignment>,
    private readonly directory: string,
    private readonly given: string | undefined,
  ) {}

  /** The file is the one that is named, or else the one beside the rabbitmq.conf that is. */
  static async read(config?: string): Promise<Environment> {
    const { RABBITMQ_CONF_ENV_FILE: named, RABBITMQ_CONFIG_FILE: conf } = process.env;
    const isEnvFile = config?.toLowerCase().endsWith('env.conf');
    const neighbour = config ?? (conf && withExtension(conf));
    const beside = neighbour?.endsWith('.conf') ? [join(dirname(neighbour), ENV_FILE)] : [];
    const file = isEnvFile ? config : named || beside.find(existsSync);
    if (!file) return new Environment(new Map(), '.', config);

    const text = await readText(file).catch((error) => {
      throw mistake(file, [], BrokerError.from(error).message);
    });
    const assignments = [...parseEnvFile(text, file)].map(
      ([name, assignment]) => [shortName(name), assignment] as const,
    );
    return new Environment(new Map(assignments), dirname(file), isEnvFile ? undefined : config);
  }

  get configFile(): string | undefined {
    if (this.given !== undefined) return this.given;
    const file = this.path('CONFIG_FILE');
    return file && withExtension(file);
  }

  get node(): string | undefined {
    return this.get('NODENAME', nodeName);
  }

  dataDirectory(node: string): string | undefined {
    const base = this.path('MNESIA_BASE');
    return this.path('MNESIA_DIR') ?? (base && join(base, node));
  }

  /** Lays the variables over a config. They never add a plugin to it. */
  over<Given extends Config>(config: Given, hostIsGiven: boolean): Given {
    const plugins = { ...config.plugins };
    for (const [name, [plugin, option, read = String]] of Object.entries(OPTIONS)) {
      const value = option === 'host' && hostIsGiven ? undefined : this.get(name, read);
      const key = Object.keys(plugins).find((one) => canonical(one) === plugin);
      if (value === undefined || (!key && config.preset === 'none')) continue;
      const given = plugins[key ?? plugin];
      const options: Tree = typeof given === 'boolean' ? { enabled: given } : { ...given };
      if (option.startsWith('defaultUser.')) {
        // A config that wants no default user must not get one with the well-known password.
        if (options.defaultUser === false && !this.get('DEFAULT_PASS', String)) continue;
        options.defaultUser = { ...(options.defaultUser as Tree) };
      }
      put(options, option, value);
      plugins[key ?? plugin] = options;
    }
    const enabledPluginsFile = this.path('ENABLED_PLUGINS_FILE') ?? config.enabledPluginsFile;
    const ignored = [...this.assignments]
      .filter(([name]) => !PLACES.includes(name) && !Object.hasOwn(OPTIONS, name))
      .map(([, { place }]) => `${place}: ignored, as it has no meaning here`);
    const warnings = [
      ...ignored,
      ...(config.warnings ?? []),
      ...leftBehind(config, enabledPluginsFile),
    ];
    return { ...config, plugins, enabledPluginsFile, warnings };
  }

  private get<Value>(name: string, read: Reader<Value>): Value | undefined {
    const place = `RABBITMQ_${name}`;
    const value = process.env[place];
    const found = value ? { value, place } : this.assignments.get(name);
    if (!found || found.value === '') return undefined;
    try {
      if (found.value === undefined) throw new Error('it needs a shell; write its value out');
      return read(found.value);
    } catch (error) {
      throw mistake(found.place, [], BrokerError.from(error).message);
    }
  }

  private path(name: string): string | undefined {
    const from = process.env[`RABBITMQ_${name}`] ? '.' : this.directory;
    return this.get(name, (path) => resolve(from, path));
  }
}

/** RabbitMQ lets the name of its config go without the extension. */
function withExtension(file: string): string {
  const found = [`${file}.conf`, `${file}.config`].find(existsSync);
  return found ?? (extname(file) || existsSync(file) ? file : `${file}.conf`);
}

/** What an operator may expect to carry over from RabbitMQ, and does not. */
function* leftBehind({ file, data }: Config, enabledPluginsFile?: string): Iterable<string> {
  const list = join(dirname(file ?? '.'), 'enabled_plugins');
  const unread = !enabledPluginsFile && dirname(list) !== data && existsSync(list);
  if (file?.endsWith('.conf') && unread) {
    yield `${list}: ignored, unless RABBITMQ_ENABLED_PLUGINS_FILE names it`;
  }
  if (data && existsSync(join(data, 'msg_stores'))) {
    yield `${data} holds RabbitMQ's data, which is not read; import its definitions instead`;
  }
}
