import {
  type Exchange,
  type Plugin,
  type Router,
  type RoutingExchange,
  SendWindow,
} from 'warrenmq';
import * as z from 'zod';
import { Backlog } from './backlog.js';
import { atHolder, cancelCommand, listCommand } from './commands.js';
import { delayOf } from './delay.js';
import { addWeb } from './web.js';

const TYPE = 'x-delayed-message';
/** What all exchanges together may have read ahead, or on its way to queues. */
const WINDOW_BYTES = 32 * 1024 * 1024;

export default {
  name: 'delayed-message',
  description: 'The x-delayed-message exchange type, which routes a message after its x-delay',
  options: z.strictObject({}),
  setup(ctx): void {
    // A backlog outlives its router, which is recreated whenever the inner type is enabled again.
    const backlogs = new Map<Exchange, Backlog>();
    const window = new SendWindow(ctx.memory, WINDOW_BYTES);

    ctx.exchangeType(TYPE, (exchange) => {
      const inner = innerRouter(exchange);
      const backlog = backlogs.get(exchange) ?? new Backlog(ctx, window, exchange);
      backlogs.set(exchange, backlog);
      backlog.resume(
        (message, receipt, admit) =>
          inner.hold?.(message, receipt) || exchange.forward(message, receipt, admit),
      );
      return {
        hold(message, receipt): boolean {
          const delay = delayOf(message);
          if (delay === 0) return inner.hold?.(message, receipt) ?? false;
          backlog.add(message, delay, receipt);
          return true;
        },
        mayHold: (message) => delayOf(message) > 0 || inner.hold !== undefined,
        ignoresKey: inner.ignoresKey === true,
        route: (message, to) => inner.route(message, to),
        bind: (binding, origin) => inner.bind?.(binding, origin),
        bound: (binding) => inner.bound?.(binding),
        unbind: (binding) => inner.unbind?.(binding),
        close(): void {
          backlog.pause();
          inner.close?.();
        },
      };
    });

    ctx.on('topology', (change) => {
      if (change.kind === 'exchange' && change.action === 'deleted') {
        backlogs.delete(change.subject);
      }
    });
    ctx.on('moved', (resource) => {
      if (resource.kind === 'exchange') backlogs.delete(resource);
    });
    const list = atHolder(ctx, 'list', listCommand(ctx, backlogs));
    const cancel = atHolder(ctx, 'cancel', cancelCommand(ctx.vhosts, backlogs));
    ctx.command('list_delayed_messages', list);
    ctx.command('cancel_delayed_messages', cancel);
    addWeb(ctx, backlogs, { list, cancel });
    // Messages in flight must leave the ledger before the plugin stops, or they are sent twice.
    ctx.defer(() => Promise.all([...backlogs.values()].map((backlog) => backlog.idle())));
  },
} satisfies Plugin;

function innerRouter(exchange: RoutingExchange): Router {
  const type = exchange.arguments['x-delayed-type'];
  if (typeof type !== 'string') {
    throw new Error("Invalid argument, 'x-delayed-type' must be an existing exchange type");
  }
  if (type === TYPE) {
    throw new Error(`Invalid argument, '${TYPE}' can't be used for 'x-delayed-type'`);
  }
  return exchange.routerOf(type);
}
