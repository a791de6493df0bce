import type { Created, VhostOperations } from '../contracts/operations.js';
import type { VhostRow } from '../contracts/rows.js';
import type { Topology } from '../kernel/topology/topology.js';
import type { LiveVhost } from '../kernel/topology/vhost.js';
import { invalid } from '../message/errors.js';
import { parseInput } from './input.js';
import type { RuleBook } from './rule-book.js';
import { metadataSchema, nameSchema } from './schemas.js';
import type { Metadata } from './vhost-rules.js';

export class VhostRegister implements VhostOperations {
  constructor(
    private readonly topology: Topology,
    private readonly book: RuleBook,
    private readonly node: string,
  ) {}

  all(name?: string): LiveVhost[] {
    return this.book.vhosts(name);
  }

  row(vhost: LiveVhost): VhostRow {
    const { metadata } = this.book.of(vhost);
    const { vhostSwitches } = this.topology.registries;
    const nodes = this.topology.cluster?.nodes() ?? [{ name: this.node }];
    const switches = vhostSwitches
      .names()
      .map((name) => [name, vhostSwitches.get(name)!.isOn(vhost)]);
    return {
      name: vhost.name,
      protected_from_deletion: false,
      ...metadata,
      metadata,
      tracing: false,
      cluster_state: Object.fromEntries(nodes.map(({ name }) => [name, 'running'])),
      ...Object.fromEntries(switches),
    };
  }

  async set(name: string, input: unknown = {}): Promise<Created> {
    const { vhostSwitches } = this.topology.registries;
    const metadata = await this.check(name, input);
    const fields = input as Record<string, unknown>;
    if (fields.tracing && !vhostSwitches.get('tracing')) {
      throw invalid(`vhost '${name}' cannot be traced until the plugin 'tracing' is enabled`);
    }
    const created = !this.topology.get(name);
    const vhost = this.topology.get(name) ?? this.topology.create(name);
    await this.book.describe(vhost, { ...this.book.of(vhost).metadata, ...metadata });
    for (const field of vhostSwitches.names()) {
      const on = fields[field];
      if (typeof on === 'boolean') await vhostSwitches.get(field)?.set(vhost, on);
    }
    return created;
  }

  async delete(name: string): Promise<void> {
    const vhost = this.book.vhost(name);
    if (this.book.of(vhost).metadata.protected_from_deletion) {
      throw invalid(`Cannot delete virtual host '${name}': it is protected from deletion`);
    }
    await Promise.all([this.topology.delete(name), this.book.forget(vhost)]);
  }

  /** The metadata that the input sets. */
  async check(name: string, input: unknown): Promise<Partial<Metadata>> {
    await parseInput(nameSchema, name, 'the name of a vhost');
    const given = await parseInput(metadataSchema, input, `vhost '${name}'`);
    // RabbitMQ 3.13 exports 'undefined' for no default, and others the name of an Erlang module.
    const type = given.default_queue_type
      ?.replace(/^undefined$/, 'classic')
      .replace(/^rabbit_(classic|quorum|stream)_queue$/, '$1');
    const known = type && this.topology.registries.queueTypes.get(type);
    if (type && type !== 'classic' && (!known || known.hidden)) {
      throw invalid(`vhost '${name}': default_queue_type: unsupported queue type '${type}'`);
    }
    const { protected_from_deletion } = given;
    return {
      ...(typeof protected_from_deletion === 'boolean' && { protected_from_deletion }),
      ...(typeof given.description === 'string' && { description: given.description }),
      ...(given.tags && { tags: given.tags }),
      ...(type && { default_queue_type: type }),
    };
  }
}
