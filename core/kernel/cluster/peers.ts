import type { Peers } from '../../contracts/cluster.js';
import { BrokerError } from '../../message/errors.js';
import { type Registries, STORAGE } from '../registry/registries.js';
import type { Ledgered } from '../store/logs.js';
import type { Environment } from '../topology/environment.js';

export async function answer(
  { answers }: Registries,
  question: string,
  input: unknown,
): Promise<unknown> {
  const reply = answers.get(question);
  if (reply) return reply(input as never);
  const reason = `no plugin of the node answers '${question}'; enable the same ones on every node`;
  throw new BrokerError('not-implemented', reason);
}

/** The nodes as plugins see them, so that one written for a cluster also runs on a lone node. */
export function peersOf(env: Environment, self: string): Omit<Peers, 'answer'> {
  const nodes: Peers['nodes'] = () => {
    const all = env.cluster?.nodes() ?? [{ name: self, reachable: true, drained: false }];
    const failure = env.registries.storage.get(STORAGE)?.failure;
    return failure ? all.map((one) => (one.name === self ? { ...one, failure } : one)) : all;
  };

  async function ask<Answer>(node: string, question: string, input?: unknown): Promise<Answer> {
    if (node === self) return (await answer(env.registries, question, input)) as Answer;
    if (env.cluster) return env.cluster.ask(node, question, input);
    throw new BrokerError('not-found', `no node '${node}'`);
  }

  return {
    nodes,
    ask,
    holder: (resource) =>
      env.cluster ? env.cluster.holderOf((resource as unknown as Ledgered).log) : self,
    async gather<Answer>(question: string, input?: unknown): Promise<Answer[]> {
      const others = nodes().filter(({ name, reachable }) => reachable && name !== self);
      const asked = others.map(({ name }) => ask<Answer>(name, question, input));
      const results = await Promise.allSettled(asked);
      return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    },
    pass: (protocol, stream, peer) => env.cluster?.pass(protocol, stream, peer) ?? false,
  };
}
