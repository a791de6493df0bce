import {
  LargeMap,
  type Memory,
  type Message,
  type Plugin,
  type Router,
  type RouterServices,
  type RoutingExchange,
} from 'warrenmq';
import * as z from 'zod';

const BATCH_MESSAGES = 256;
const BATCH_BYTES = 256 * 1024;
/** Roughly what a key takes in memory besides its text. The values stay in the storage. */
const KEY_BYTES = 128;

interface Value {
  readonly position: number;
  readonly size: number;
}

/** The message under each of its keys, as a new binding gets it. */
function underEachKey(message: Message): Message[] {
  const { copyKeys } = message;
  if (!copyKeys) return [message];
  const keys = [...new Set([message.routingKey, ...copyKeys])];
  return keys.map((routingKey) => message.with({ routingKey, annotations: { keys: undefined } }));
}

function lastValueRouter(
  exchange: RoutingExchange,
  services: RouterServices,
  memory: Memory,
): Router {
  const direct = exchange.routerOf('direct');
  const values = new LargeMap<string, Value>();
  let keyBytes = 0;
  let closed = false;
  const restored: number[] = [];
  const ledger = services.ledger(({ position }) => restored.push(position));
  let loading: Promise<void> | undefined = load();
  // A failure is reported by each `bound` that waits for it.
  loading.catch(() => {});

  /** Of two values for a key, the later stays. */
  function remember({ routingKey: key, start, end }: Message, position: number): void {
    const other = values.get(key)?.position;
    if (other === undefined) {
      keyBytes += KEY_BYTES + key.length;
      memory.charge(KEY_BYTES + key.length);
    } else ledger.remove(Math.min(other, position));
    if (other === undefined || other < position) values.set(key, { position, size: end - start });
  }

  /** Only the stored messages themselves tell their keys. */
  async function load(): Promise<void> {
    await ledger.restored;
    for (let next = 0; next < restored.length && !closed; ) {
      await memory.withRoom(BATCH_BYTES, async () => {
        const positions = restored.slice(next, next + BATCH_MESSAGES);
        for (const message of await ledger.readUpTo(positions, BATCH_BYTES)) {
          if (message && !closed) remember(message, restored[next]!);
          next++;
        }
      });
    }
    restored.length = 0;
    loading = undefined;
  }

  return {
    route: (message, to) => direct.route(message, to),
    bind: (binding, origin) => direct.bind?.(binding, origin),
    unbind: (binding) => direct.unbind?.(binding),
    hold(message, receipt) {
      if (ledger.failure) throw ledger.failure;
      for (const value of underEachKey(message)) remember(value, ledger.append(value, true));
      if (receipt && message.persistent) ledger.secure(receipt);
      return false;
    },
    async bound(binding) {
      if (loading) await loading;
      const value = values.get(binding.key);
      if (!value) return;
      await memory.withRoom(value.size, async () => {
        // A newer value is routed to the binding anyway.
        if (values.get(binding.key) !== value) return;
        const [message] = await ledger.read([value.position]);
        if (message) exchange.sendTo(binding, message);
      });
    },
    close() {
      closed = true;
      memory.release(keyBytes);
      direct.close?.();
    },
  };
}

export default {
  name: 'exchange-lvc',
  description: 'The x-lvc exchange type, which gives a new binding the last message with its key',
  needs: ['exchange-direct'],
  options: z.strictObject({}),
  setup(ctx) {
    ctx.exchangeType('x-lvc', (exchange, services) =>
      lastValueRouter(exchange, services, ctx.memory),
    );
  },
} satisfies Plugin;
