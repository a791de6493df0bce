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

/** A stored message. One with `CC` or `BCC` keys is stored once for all of them. */
interface Value {
  readonly position: number;
  readonly size: number;
  /** How many keys have it as their last value. */
  keys: number;
}

/** The message as a new binding with this key gets it. */
const underKey = (message: Message, routingKey: string): Message =>
  message.copyKeys ? message.with({ routingKey, annotations: { keys: undefined } }) : message;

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

  function remember({ routingKey, copyKeys, start, end }: Message, position: number): void {
    const value: Value = { position, size: end - start, keys: 0 };
    assign(routingKey, value);
    if (copyKeys) for (const key of copyKeys) assign(key, value);
    if (value.keys === 0) ledger.remove(position);
  }

  /** Of two values for a key, the later stays. */
  function assign(key: string, value: Value): void {
    const other = values.get(key);
    if (!other) {
      keyBytes += KEY_BYTES + key.length;
      memory.charge(KEY_BYTES + key.length);
    } else if (other.position >= value.position) return;
    else if (--other.keys === 0) ledger.remove(other.position);
    value.keys++;
    values.set(key, value);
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
      remember(message, ledger.append(message, true));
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
        if (message) exchange.sendTo(binding, underKey(message, binding.key));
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
