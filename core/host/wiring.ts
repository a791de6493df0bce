import manifest from '../../package.json' with { type: 'json' };
import { NodeOperations } from '../admin/operations.js';
import type { Host } from '../contracts/host.js';
import type { NodeInfo } from '../contracts/services.js';
import { Kernel, type RootLogger } from '../kernel/lifecycle/kernel.js';
import { Lifecycle, TRANSPORT, type Transport } from '../kernel/lifecycle/lifecycle.js';
import {
  container,
  HOST,
  LOGGER,
  LOGIN_RULES,
  NODE,
  OPERATIONS,
} from '../kernel/runtime/injection.js';
import type { LoginRules } from '../kernel/session/auth-chain.js';
import { canonical } from './built-ins.js';
import type { Config } from './config/config.js';

export const { version } = manifest;

/** The config keeps `loopbackUsers` under `auth-internal`, but they bind every backend's users. */
function loginRules({ authBackends, plugins }: Config): LoginRules {
  const [, options] =
    Object.entries(plugins).find(([name]) => canonical(name) === 'auth-internal') ?? [];
  const { loopbackUsers = ['guest'] }: Partial<LoginRules> = Object(options);
  return { backends: authBackends?.map(canonical), loopbackUsers };
}

/** Makes a kernel in a container of its own, so that brokers in one process share nothing. */
export function wireKernel(
  config: Config,
  log: RootLogger,
  transport: Transport,
  host: Host,
): { kernel: Kernel; lifecycle: Lifecycle } {
  const node: NodeInfo = {
    name: config.node,
    version,
    dataDirectory: config.data,
    configDirectory: config.directory,
    limits: config.limits,
    get salvaged() {
      return kernel.logs.storage?.salvaged ?? false;
    },
  };
  const scoped = container.createChildContainer();
  scoped.registerInstance(NODE, node);
  scoped.registerInstance(HOST, host);
  scoped.registerInstance(LOGGER, log);
  scoped.registerInstance(LOGIN_RULES, loginRules(config));
  scoped.registerInstance(TRANSPORT, transport);
  scoped.register(OPERATIONS, { useToken: NodeOperations });
  const kernel: Kernel = scoped.resolve(Kernel);
  return { kernel, lifecycle: scoped.resolve(Lifecycle) };
}
