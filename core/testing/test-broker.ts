import type { CommandResult } from '../contracts/index.js';
import { type Broker, brokerOf } from '../host/broker.js';
import type { BrokerConfig } from '../host/config/config.js';
import { BrokerNode } from '../host/node.js';
import { HookTable } from '../kernel/registry/hook-table.js';
import { Registries } from '../kernel/registry/registries.js';
import { Clocks } from '../kernel/runtime/clocks.js';
import { Connections } from '../kernel/session/connections.js';

/** A broker for tests, with a clock that can be moved. */
export interface TestBroker extends Broker {
  /** Where AMQP clients connect, as `guest`. */
  readonly url: string;
  readonly clock: {
    now(): number;
    /** Moves both of the broker's clocks forward, and runs whatever comes due on the way, in order. */
    advance(milliseconds: number): Promise<void>;
  };
  /** Runs a command of `warrenctl`. */
  command(...argv: string[]): Promise<CommandResult>;
  /** Counts what plugins have in place, to show that disabling one leaves nothing behind. */
  footprint(): Footprint;
}

export type Footprint = Record<
  'hooks' | 'timers' | 'listeners' | 'connections' | 'registered',
  number
>;

/** Starts a broker in this process, on free ports and, unless `data` is given, in memory. */
export async function createTestBroker(config: BrokerConfig = {}): Promise<TestBroker> {
  const node = await BrokerNode.start({ portOffset: 'free', ...config });
  const clocks = node.container.resolve(Clocks);
  const broker = brokerOf(node);
  return {
    ...broker,
    get url() {
      const { host, port } = broker.address('amqp');
      return `amqp://guest:guest@${host}:${port}`;
    },
    clock: {
      now: () => clocks.wall.now(),
      advance: (milliseconds) => clocks.advance(milliseconds),
    },
    command: (...argv) => node.answer({ ask: 'command', argv }) as Promise<CommandResult>,
    footprint: () => footprintOf(node),
  };
}

/** @internal */
export function footprintOf({ container, listeners }: BrokerNode): Footprint {
  const registries = Object.values(container.resolve(Registries));
  return {
    hooks: container.resolve(HookTable).size,
    timers: container.resolve(Clocks).pending,
    listeners: listeners.addresses.length,
    connections: container.resolve(Connections).open.size,
    registered: registries.flatMap((registry) => registry.names()).length,
  };
}
