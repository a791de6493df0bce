import {
  BrokerError,
  type Command,
  type CommandCall,
  type CommandResult,
  type Exchange,
  forEachPaced,
  type JsonObject,
  LargeMap,
  type Services,
  type Vhost,
  type Vhosts,
} from 'warrenmq';
import type { Backlog } from './backlog.js';
import { Earliest, readAll, readEach } from './search.js';

type Backlogs = ReadonlyMap<Exchange, Backlog>;

/** The result of listing one exchange. `total` also counts the messages past the limit. */
export interface Listing extends CommandResult {
  readonly rows: JsonObject[];
  readonly total: number;
}

const DEFAULT_LIMIT = 100;
const MAX_LIMIT = 100_000;

const invalid = (reason: string): BrokerError => new BrokerError('precondition-failed', reason);

export function listCommand(ctx: Services, backlogs: Backlogs): Command {
  return {
    usage: '[-p VHOST] [EXCHANGE] [--limit N] [--search TEXT]',
    description: "Lists an exchange's next delayed messages, or counts those of each exchange",
    arity: [0, 1],
    flags: { limit: 'string', search: 'string' },
    async run({ args: [name], vhost: vhostName, flags }): Promise<CommandResult> {
      const vhost = vhostOf(ctx.vhosts, vhostName);
      if (name === undefined) return summary(ctx, vhost, backlogs);
      const limit = wholeNumber(flags.limit ?? DEFAULT_LIMIT, '--limit');
      if (limit > MAX_LIMIT) throw invalid(`--limit can be at most ${MAX_LIMIT}`);
      const backlog = backlogOf(vhost.exchange(name), backlogs);
      const { rows, total } = await search(
        backlog,
        String(flags.search ?? '').toLowerCase(),
        limit,
      );
      const which = rows.length < total ? `the first ${rows.length} of ${total} ` : '';
      const banner = `Listing ${which}delayed messages of ${backlog.exchange.label} ...`;
      const columns = ['id', 'due', 'routing_key', 'message_id', 'bytes', 'failures'];
      const result: Listing = { banner, columns, rows, total };
      return result;
    },
  };
}

/** The next messages whose routing key, message id or exchange contains `part`, in any case. */
async function search(
  backlog: Backlog,
  part: string,
  limit: number,
): Promise<Pick<Listing, 'rows' | 'total'>> {
  const fits = (text: string): boolean => text.toLowerCase().includes(part);
  const earliest = new Earliest(limit);
  let total = 0;
  if (fits(backlog.exchange.name)) {
    // All of them fit, so they are counted without being read.
    total = backlog.length;
    await forEachPaced(
      backlog.entries(() => earliest.dueBy),
      (entries) => forEachPaced(entries, (entry) => earliest.offer(entry)),
    );
  } else {
    await readAll(backlog, (entry, message) => {
      if (!fits(message.routingKey) && !fits(message.property('messageId') ?? '')) return;
      total++;
      earliest.offer(entry);
    });
  }
  const rows: JsonObject[] = [];
  await readEach(backlog, await earliest.take(), (entry, message) => {
    rows.push({
      id: entry.position,
      due: new Date(entry.due).toISOString(),
      routing_key: message.routingKey,
      message_id: message.property('messageId') ?? '',
      bytes: entry.bodySize,
      failures: entry.failures,
    });
  });
  return { rows, total: Math.max(total, rows.length) };
}

export function cancelCommand(vhosts: Vhosts, backlogs: Backlogs): Command {
  return {
    usage: '[-p VHOST] EXCHANGE (ID... | --message-id TEXT | --all)',
    description: 'Drops delayed messages before they are due',
    arity: [1, Number.MAX_SAFE_INTEGER],
    flags: { 'message-id': 'string', all: 'boolean' },
    async run({ args: [name, ...ids], vhost, flags }): Promise<CommandResult> {
      const { all, 'message-id': messageId } = flags;
      if ([ids.length > 0, messageId !== undefined, all].filter(Boolean).length !== 1) {
        throw invalid('say which messages to cancel by just one of: ids, --message-id, --all');
      }
      const backlog = backlogOf(vhostOf(vhosts, vhost).exchange(name!), backlogs);
      const positions = new LargeMap<number, true>();
      for (const id of ids) positions.set(wholeNumber(id, 'an id'), true);
      if (messageId !== undefined) {
        await readAll(backlog, ({ position }, message) => {
          if (message.property('messageId') === messageId) positions.set(position, true);
        });
      }
      const cancelled = await backlog.cancel(all ? () => true : (one) => positions.has(one));
      const missed = all ? 0 : positions.size - cancelled;
      const late = missed > 0 ? `; too late for ${missed}, which no longer waited` : '';
      return {
        banner: `Cancelling delayed messages of ${backlog.exchange.label} ...`,
        text: `${cancelled} cancelled${late}`,
        data: { cancelled },
      };
    },
  };
}

function summary({ peers, node }: Services, vhost: Vhost, backlogs: Backlogs): CommandResult {
  const rows = [...backlogs.values()]
    .filter(({ exchange }) => exchange.vhost === vhost && peers.holder(exchange) === node.name)
    .map(({ exchange, length }) => ({ exchange: exchange.name, messages: length }));
  const banner = `Listing delayed messages for vhost ${vhost.name} ...`;
  return { banner, columns: ['exchange', 'messages'], rows };
}

function vhostOf(vhosts: Vhosts, name: string): Vhost {
  const vhost = vhosts.get(name);
  if (!vhost) throw new BrokerError('not-found', `vhost ${name} not found`);
  return vhost;
}

function backlogOf(exchange: Exchange, backlogs: Backlogs): Backlog {
  const backlog = backlogs.get(exchange);
  if (!backlog) throw invalid(`${exchange.label} is not a delayed exchange that is in service`);
  return backlog;
}

function wholeNumber(given: unknown, what: string): number {
  if (/^\d{1,15}$/.test(String(given))) return Number(given);
  throw invalid(`${what} must be a whole number, not '${given}'`);
}

/**
 * Makes a command run on the node that holds the exchange named in its first argument.
 * Without that argument, every node adds its rows.
 */
export function atHolder(
  { peers, node, vhosts }: Pick<Services, 'peers' | 'node' | 'vhosts'>,
  name: string,
  command: Command,
): Command {
  const question = `delayed-message/${name}`;
  peers.answer<CommandCall>(question, (call) => command.run(call));
  return {
    ...command,
    async run(call): Promise<CommandResult> {
      const [named] = call.args;
      const exchange = named && vhosts.get(call.vhost)?.exchanges.get(named);
      if (exchange) return peers.ask(peers.holder(exchange) ?? node.name, question, call);
      const own = await command.run(call);
      const others = await peers.gather<CommandResult>(question, call);
      return { ...own, rows: [own, ...others].flatMap(({ rows = [] }) => rows) };
    },
  };
}
