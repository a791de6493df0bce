// An exchange type. A binding key such as `10..99` matches the routing keys from 10 to 99.
import type { Binding, Plugin, Router } from 'warrenmq';

interface Range {
  readonly low: number;
  readonly high: number;
}

function parseRange(key: string): Range {
  const [, low, high] = /^(\d+)\.\.(\d+)$/.exec(key) ?? [];
  // The client that asked for the binding gets this text, with the reply code 406.
  if (!low) throw new Error(`'${key}' is not a range, such as 10..99`);
  return { low: Number(low), high: Number(high) };
}

/** Each key is parsed once, when it is bound, and not for each message. */
function rangeRouter(): Router {
  const ranges = new Map<Binding, Range>();
  return {
    bind: (binding) => ranges.set(binding, parseRange(binding.key)),
    unbind: (binding) => ranges.delete(binding),
    route(message, to) {
      const value = Number.parseFloat(message.routingKey);
      for (const [binding, { low, high }] of ranges) {
        if (low <= value && value <= high) to(binding);
      }
    },
  };
}

export default {
  name: 'exchange-range',
  description: 'Routes numeric keys to the bindings whose range holds them',
  setup(ctx) {
    ctx.exchangeType('x-range', rangeRouter);
  },
} satisfies Plugin;
