import type { Command, CommandCall, CommandResult, PluginContext } from 'warrenmq';

/**
 * Makes a command run on the node that has the messages of the exchange which it names first.
 * If it names none, every node adds its rows.
 */
export function atHolder(ctx: PluginContext, name: string, command: Command): Command {
  const { peers, node } = ctx;
  const question = `delayed-message/${name}`;
  peers.answer<CommandCall>(question, (call) => command.run(call));
  return {
    ...command,
    async run(call): Promise<CommandResult> {
      const [named] = call.args;
      const exchange = named && ctx.vhosts.get(call.vhost)?.exchanges.get(named);
      if (exchange) return peers.ask(peers.holder(exchange) ?? node.name, question, call);
      const own = await command.run(call);
      const others = await peers.gather<CommandResult>(question, call);
      return { ...own, rows: [own, ...others].flatMap(({ rows = [] }) => rows) };
    },
  };
}
