import { forEachPaced } from '../../collections/paced.js';
import type { Logger } from '../../contracts/services.js';
import { Registries } from '../../kernel/registry/registries.js';
import { inject, LOGGER, perBroker } from '../../kernel/runtime/injection.js';
import { Catalog } from '../../kernel/store/catalog.js';
import { Topology } from '../../kernel/topology/topology.js';
import { TopologyEditor } from '../../kernel/topology/topology-editor.js';
import { GlobalParameters } from '../global-parameters.js';
import { VhostSettingsStore } from '../vhost-settings-store.js';
import type { Section } from './entries.js';
import { DefinitionsFile, placeOf, refusal } from './file.js';
import { ImportPlanner, type Plan } from './plan.js';
import { TopologyImport } from './topology-import.js';

/** Imports a definitions file: all of it, or none. */
@perBroker()
export class DefinitionsImporter {
  constructor(
    @inject(ImportPlanner) private readonly planner: ImportPlanner,
    @inject(Topology) private readonly topology: Topology,
    @inject(TopologyEditor) private readonly editor: TopologyEditor,
    @inject(VhostSettingsStore) private readonly settings: VhostSettingsStore,
    @inject(GlobalParameters) private readonly globalParameters: GlobalParameters,
    @inject(Catalog) private readonly catalog: Catalog,
    @inject(Registries) private readonly registries: Registries,
    @inject(LOGGER) private readonly log: Logger,
  ) {}

  async import(input: unknown, onlyVhost?: string): Promise<void> {
    const { topology, settings } = this;
    if (onlyVhost !== undefined) settings.vhost(onlyVhost);
    const plan = await this.planner.plan(await DefinitionsFile.of(input, onlyVhost));
    await this.addTopology(plan);

    // The rest comes last because it cannot be undone: a length limit drops messages, for one.
    for (const warning of plan.warnings) this.log.warn(`imported without effect: ${warning}`);
    await Promise.all([
      ...[...topology].map((vhost) => settings.set(vhost, plan.parameters.get(vhost.name) ?? [])),
      ...plan.globalParameters.map(({ name, value }) => this.globalParameters.set(name, value)),
      plan.importUsers?.(),
      this.catalog.flush(),
    ]);
    for (const { name, traced } of plan.vhosts) if (traced) await this.trace(name);
  }

  private async addTopology(plan: Plan): Promise<void> {
    const { topology, editor, settings, registries, log } = this;
    const add = new TopologyImport(topology, editor, settings, registries.queueTypes, log);
    try {
      await each('vhosts', plan.vhosts, ({ name, metadata }) => add.vhost(name, metadata));
      await each('exchanges', plan.exchanges, (entry) => add.exchange(entry));
      await each('queues', plan.queues, (entry) => add.queue(entry));
      await each('bindings', plan.bindings, (entry) => add.binding(entry));
    } catch (error) {
      await add.undo();
      throw error;
    }
  }

  private async trace(vhost: string): Promise<void> {
    const tracing = this.registries.vhostSwitches.get('tracing');
    if (tracing) await tracing.set(this.settings.vhost(vhost), true);
    else this.log.warn(`vhost '${vhost}' cannot be traced until the plugin 'tracing' is enabled`);
  }
}

function each<Item>(
  section: Section,
  items: readonly (Item | undefined)[],
  add: (item: Item) => void,
): Promise<void> {
  return forEachPaced(items.entries(), ([index, item]) => {
    try {
      if (item) add(item);
    } catch (error) {
      throw refusal(placeOf(section, index, item), error);
    }
  });
}
