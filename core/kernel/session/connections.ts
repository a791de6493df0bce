import type { Logger, NodeInfo } from '../../contracts/services.js';
import type { ConnectRequest, Declarations, Visit } from '../../contracts/session.js';
import { BrokerError } from '../../message/errors.js';
import type { Scope } from '../lifecycle/scope.js';
import { HookTable } from '../registry/hook-table.js';
import { BrokerClock } from '../runtime/clocks.js';
import { FlowControl } from '../runtime/flow-control.js';
import { inject, LOGGER, NODE, perBroker } from '../runtime/injection.js';
import { Tally } from '../runtime/statistics.js';
import { Logs } from '../store/logs.js';
import { Topology } from '../topology/topology.js';
import type { LiveVhost } from '../topology/vhost.js';
import { Access } from './auth-chain.js';
import { LiveConnection } from './connection.js';
import { GuardedDeclarations } from './declarations.js';
import { connectionExcess } from './limits.js';

/** Lets clients in, and knows who is in. */
@perBroker()
export class Connections {
  readonly open = new Set<LiveConnection>();

  constructor(
    @inject(Topology) private readonly topology: Topology,
    @inject(Access) readonly access: Access,
    @inject(HookTable) readonly hooks: HookTable,
    @inject(FlowControl) readonly flow: FlowControl,
    @inject(BrokerClock) readonly clock: BrokerClock,
    @inject(Logs) readonly logs: Logs,
    @inject(Tally) readonly tally: Tally,
    @inject(NODE) readonly node: NodeInfo,
    @inject(LOGGER) readonly log: Logger,
  ) {
    access.onChange = (username) => {
      for (const connection of this.of(username)) connection.reviewSubscriptions();
    };
  }

  of(username: string): LiveConnection[] {
    return [...this.open].filter(({ user }) => user.name === username);
  }

  async connect(request: ConnectRequest, scope: Scope): Promise<LiveConnection> {
    const { user, vhost: name } = request;
    const vhost = await this.enter(request);
    const connection = new LiveConnection(this, vhost, request, scope);
    try {
      await this.hooks.connect?.promise(connection);
    } catch (error) {
      throw BrokerError.from(error, 'not-allowed');
    }
    if (vhost.deleted || scope.ended || this.topology.stopping) {
      this.hooks.disconnect?.call(connection);
      throw new BrokerError('connection-forced', `vhost '${name}' takes no connections now`);
    }
    const excess = connectionExcess(connection);
    if (excess) {
      this.hooks.disconnect?.call(connection);
      throw new BrokerError('not-allowed', excess);
    }
    this.open.add(connection);
    this.tally.churn.connectionsOpened++;
    vhost.connections.set(connection, new Set());
    this.log.debug({ connection: connection.name, user: user.name, vhost: name }, 'connected');
    return connection;
  }

  async declarations(visit: Visit, scope: Scope): Promise<Declarations> {
    const request = { ...visit, protocol: 'none', client: { congested: false, closed() {} } };
    return new GuardedDeclarations(
      new LiveConnection(this, await this.enter(visit), request, scope),
    );
  }

  /** Closes every connection, or those that one plugin has let in. */
  async closeAll(reason: string, scope?: Scope): Promise<void> {
    const error = new BrokerError('connection-forced', reason);
    const chosen = [...this.open].filter((connection) => !scope || connection.scope === scope);
    await Promise.all(chosen.map((connection) => connection.close(error)));
  }

  private async enter({ user, peer, vhost: name }: Visit): Promise<LiveVhost> {
    const vhost = this.topology.get(name);
    if (!vhost) throw new BrokerError('not-allowed', `vhost ${name} not found`);
    if (!(await this.access.allows(user, { kind: 'vhost', vhost: name, peer }))) {
      const reason = `access to vhost '${name}' refused for user '${user.name}'`;
      throw new BrokerError('not-allowed', reason);
    }
    return vhost;
  }
}
