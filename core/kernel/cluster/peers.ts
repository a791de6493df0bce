import type { Exchange, NodeInfo, NodeState, Peers, Queue, Vhost } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { Registries } from '../registry/registries.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import { CLUSTER, inject, NODE, perBroker } from '../runtime/injection.js';
import type { LedgerOwner } from '../store/logs.js';

/** The nodes as plugins see them, so that a plugin for a cluster also runs on a lone node. */
@perBroker()
export class KernelPeers {
  constructor(
    @inject(CLUSTER) private readonly cluster: ClusterView,
    @inject(Registries) private readonly registries: Registries,
    @inject(NODE) private readonly node: NodeInfo,
  ) {}

  /** A plugin's `ctx.peers`. `register` decides when its answers are added and removed. */
  for(plugin: string, register = (add: () => () => void): unknown => add()): Peers {
    return {
      nodes: () => this.nodes(),
      holder: (resource) => this.holder(resource),
      ask: (node, question, input) => this.ask(node, question, input),
      gather: (question, input) => this.gather(question, input),
      pass: (protocol, stream, peer) => this.cluster.pass(protocol, stream, peer),
      answer: (question, reply) => {
        register(() => this.registries.answers.add(question, reply, plugin));
      },
    };
  }

  nodes(): readonly NodeState[] {
    const all = this.cluster.nodes();
    const failure = this.registries.storage.only?.failure;
    if (!failure) return all;
    return all.map((one) => (one.name === this.node.name ? { ...one, failure } : one));
  }

  holder(resource: Vhost | Exchange | Queue): string | undefined {
    return this.cluster.holderOf((resource as unknown as LedgerOwner).log);
  }

  async answerLocally(question: string, input: unknown): Promise<unknown> {
    const reply = this.registries.answers.get(question);
    if (reply) return reply(input as never);
    const reason = `no plugin of the node answers '${question}'; enable the same ones on every node`;
    throw new BrokerError('not-implemented', reason);
  }

  private async ask<Answer>(node: string, question: string, input?: unknown): Promise<Answer> {
    if (node !== this.node.name) return this.cluster.ask(node, question, input);
    return (await this.answerLocally(question, input)) as Answer;
  }

  private async gather<Answer>(question: string, input?: unknown): Promise<Answer[]> {
    const asked = this.nodes()
      .filter(({ name, reachable }) => reachable && name !== this.node.name)
      .map(({ name }) => this.ask<Answer>(name, question, input));
    const results = await Promise.allSettled(asked);
    return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  }
}
