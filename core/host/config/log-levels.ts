/** Our levels, by their own names and by RabbitMQ's. */
export const levels = {
  debug: 'debug',
  info: 'info',
  notice: 'info',
  warn: 'warn',
  warning: 'warn',
  error: 'error',
  critical: 'error',
  silent: 'silent',
  none: 'silent',
};
