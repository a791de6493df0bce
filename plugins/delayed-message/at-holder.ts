import type { Command, CommandCall, CommandResult, Services } from 'warrenmq';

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
