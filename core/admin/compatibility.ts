/** The RabbitMQ release that we stand in for. Clients and tools choose their behaviour by it. */
export const RABBITMQ_VERSION = '4.2.0';
