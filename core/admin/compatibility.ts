/** The RabbitMQ release that we stand in for. Clients and tools choose their behaviour by it. */
export const RABBITMQ_VERSION = '4.2.0';

/** The type of a queue for which neither its declaration nor its vhost names one. */
export const RABBITMQ_QUEUE_TYPE = 'classic';
