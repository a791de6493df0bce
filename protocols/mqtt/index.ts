import type { Plugin } from 'warrenmq';
import { Link } from './client/link.js';
import { type Options, options } from './options.js';
import { QOS0_QUEUE, qos0Queue } from './qos0-queue.js';
import { Service } from './service.js';

export default {
  name: 'mqtt',
  description: 'MQTT 3.1, 3.1.1 and 5',
  needs: ['exchange-topic', 'queue-classic'],
  options,
  setup(ctx, options) {
    const service = new Service(ctx, options);
    ctx.queueType(QOS0_QUEUE, qos0Queue(options.qos0Backlog));
    ctx.protocol('mqtt', {
      port: 1883,
      tlsPort: 8883,
      listen: options,
      accept(stream, peer) {
        // In a cluster, the node with the sessions and retained messages serves every client.
        if (!ctx.peers.pass('mqtt', stream, peer)) new Link(service, stream, peer);
      },
    });
    ctx.on('topology', (change) => {
      if (change.kind === 'vhost' && change.action === 'deleted')
        service.vhostDeleted(change.subject);
    });
    ctx.on('moved', (resource) => {
      if (resource.kind === 'vhost') service.vhostMoved(resource);
    });
    ctx.defer(() => service.close());
  },
} satisfies Plugin<Options>;
