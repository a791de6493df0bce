# The smallest broker that an AMQP client can use: queues in memory, behind the default exchange.
preset: none
plugins:
  amqp:
  queue-classic:
  storage-memory:
  auth-internal:
