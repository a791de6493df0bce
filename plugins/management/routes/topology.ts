import { type Exchange, type JsonObject, mapPaced, type PluginContext, type Queue } from 'warrenmq';
import type { Routes } from '../http/api.js';

type Node = Exchange | Queue;

interface Link {
  readonly from: Node;
  readonly to: Node;
  readonly kind: 'binding' | 'dead-letter' | 'alternate';
  readonly key?: string;
}

/** A drawing of more cannot be read. */
const MOST_NODES = 80;
/** One exchange with very many queues must leave room for the others. */
const LEAST_NEIGHBOURS = 8;
const MOST_KEYS = 10;

/** A part of a vhost's topology that is small enough to draw, however large the whole is. */
export function topologyRoutes(routes: Routes, ctx: PluginContext): void {
  async function describe(node: Node, omitted: number): Promise<JsonObject> {
    const { kind, name, type } = node;
    if (node.kind === 'exchange') return { kind, name, type, omitted };
    const { messages, consumers } = await ctx.operations.queues.row(node);
    return { kind, name, type, messages, consumers };
  }

  routes.add('GET /topology/:vhost', 'management', async ({ vhost, query }) => {
    const part = query.name?.toLowerCase() ?? '';
    const all = [...vhost.exchanges.values(), ...vhost.queues.values()].filter(isListed);
    const links = (await mapPaced(all, linksFrom)).flat();
    const matching = all.filter((node) =>
      part ? node.name.toLowerCase().includes(part) : !isUnusedBuiltIn(node),
    );
    const places = choose(matching, links);

    const omitted = new Map<Node, number>();
    for (const { from, to, kind } of links) {
      if (kind === 'binding' && !places.has(to)) omitted.set(from, (omitted.get(from) ?? 0) + 1);
    }
    return {
      nodes: await mapPaced([...places.keys()], (node) => describe(node, omitted.get(node) ?? 0)),
      links: merge(links, places),
      omitted: matching.filter((node) => !places.has(node)).length,
    };
  });
}

function isListed(node: Node): boolean {
  return node.kind === 'exchange' || !node.hidden;
}

function isUnusedBuiltIn(node: Node): boolean {
  if (node.kind === 'queue' || !(node.name === '' || node.name.startsWith('amq.'))) return false;
  return ![...node.bindings].some(({ destination }) => isListed(destination));
}

function linksFrom(from: Node): Link[] {
  if (from.kind === 'queue') {
    const name = from.arguments['x-dead-letter-exchange'];
    return linkTo(from, 'dead-letter', name ?? from.policy?.definition['dead-letter-exchange']);
  }
  const name = from.arguments['alternate-exchange'];
  return [...from.bindings]
    .filter(({ destination }) => isListed(destination))
    .map(({ destination, key }): Link => ({ from, to: destination, kind: 'binding', key }))
    .concat(linkTo(from, 'alternate', name ?? from.policy?.definition['alternate-exchange']));
}

function linkTo(from: Node, kind: Link['kind'], exchange: unknown): Link[] {
  const to = typeof exchange === 'string' && from.vhost.exchanges.get(exchange);
  return to ? [{ from, to, kind }] : [];
}

/** Takes the first centres, each with some of its neighbours, and numbers them. */
function choose(centres: readonly Node[], links: readonly Link[]): Map<Node, number> {
  const most = Math.max(LEAST_NEIGHBOURS, MOST_NODES / centres.length);
  const groups = new Map(centres.slice(0, MOST_NODES).map((node) => [node, new Set([node])]));
  const join = (centre: Node, neighbour: Node): void => {
    const group = groups.get(centre);
    if (group && group.size <= most) group.add(neighbour);
  };
  for (const { from, to } of links) {
    join(from, to);
    join(to, from);
  }
  const chosen = new Set([...groups.values()].flatMap((group) => [...group]));
  return new Map([...chosen].slice(0, MOST_NODES).map((node, place) => [node, place]));
}

/** Makes one link of all the bindings between two chosen nodes. */
function merge(links: readonly Link[], places: ReadonlyMap<Node, number>): unknown[] {
  const merged = new Map<string, { keys: string[]; count: number }>();
  for (const { from: source, to: target, kind, key } of links) {
    const from = places.get(source);
    const to = places.get(target);
    if (from === undefined || to === undefined) continue;
    const id = `${from} ${to} ${kind}`;
    const link = merged.get(id) ?? { from, to, kind, keys: [] as string[], count: 0 };
    merged.set(id, link);
    link.count++;
    if (key !== undefined && link.keys.length < MOST_KEYS) link.keys.push(key);
  }
  return [...merged.values()];
}
