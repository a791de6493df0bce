/** A bounded part of a vhost's topology, as `GET /api/topology/VHOST` gives it. */
export interface Graph {
  nodes: GraphNode[];
  links: GraphEdge[];
  /** How many exchanges and queues match the filter, and are not among the nodes. */
  omitted: number;
}

export interface GraphNode {
  kind: 'exchange' | 'queue';
  name: string;
  type: string;
  messages?: number;
  consumers?: number;
  /** How many of an exchange's bindings lead to something that is not among the nodes. */
  omitted?: number;
}

/** `from` and `to` are indexes into the list of nodes. */
export interface GraphEdge {
  from: number;
  to: number;
  kind: 'binding' | 'dead-letter' | 'alternate';
  /** The first few keys, and the number of bindings. */
  keys: string[];
  count: number;
}
