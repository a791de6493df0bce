import type { Plugin } from 'warrenmq';
import { PostgresCluster } from './cluster.js';
import { clusterCommands } from './commands.js';
import { NO_LEASE } from './membership/lease.js';
import { type Options, options } from './options.js';

const PORT = 25672;

export default {
  name: 'cluster',
  description: 'Joins the nodes that share a PostgreSQL database into one broker',
  needs: ['storage-postgres'],
  provides: 'cluster',
  options,
  setup(ctx, options) {
    const cluster = new PostgresCluster(ctx, options);
    const { tls, port } = options;
    ctx.cluster(cluster);
    ctx.protocol('cluster', {
      port: PORT,
      tlsPort: PORT,
      // With TLS there is no plain listener besides.
      listen: tls ? { ...options, port: false, tls: { port, ...tls } } : options,
      accept: (stream, peer) => void cluster.accept(stream, peer),
    });
    ctx.on('connect', () => {
      const { refusal } = cluster.node.service;
      if (refusal) throw refusal;
    });
    // Without the lease its bindings may be out of date, so even an unroutable message is refused.
    ctx.on('publish', () => {
      if (!cluster.node.membership.lease.valid) throw NO_LEASE;
    });
    for (const [name, command] of Object.entries(clusterCommands(ctx, cluster))) {
      ctx.command(name, command);
    }
  },
} satisfies Plugin<Options>;
