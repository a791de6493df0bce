// The AMQP workloads, as arguments of load.c. `figure` names a result other than the rate, of which
// less is better. `peer` is a second way for RabbitMQ to run the workload; its better one counts.
export const workloads = {
  transient: { args: 'size=16' },
  acked: { args: 'size=1024 ack=1' },
  durable: { args: 'size=1024 persistent=1 confirm=1000 ack=1', peer: 'quorum=1' },
  'durable-50-queues': { args: 'size=256 pairs=50 persistent=1 confirm=100 ack=1' },
  'durable-one-by-one': { args: 'size=1024 persistent=1 confirm=1 ack=1 quorum=1' },
  fanout: { args: 'size=256 fanout=20 window=1000' },
  topic: { args: 'size=256 topics=2000' },
  large: { args: 'size=1048576 window=16' },
  latency: { args: 'size=256 rate=5000 ack=1', figure: 'p99us' },
  backlog: { before: 'fill=200000 size=1024 persistent=1', args: 'drain=200000 size=1024 ack=100' },
  'ten-headers': { args: 'size=256 topics=100 headers=10' },
  '100-channels': { args: 'size=256 channels=100 ack=1 prefetch=100' },
  'prefetch-1': { args: 'size=256 ack=1 prefetch=1' },
  'acks-in-reverse': { args: 'size=256 ack=100 reverse=1' },
  priorities: { args: 'size=256 priorities=10 ack=1 prefetch=100' },
  'ttl-on-each': { args: 'size=256 ttl=60000 ack=1 prefetch=100' },
  'headers-exchange': { args: 'size=256 matches=1000 window=500' },
  'connection-churn': { args: 'churn=8' },
};
