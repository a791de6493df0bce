// Topics map to the keys of a topic exchange as in RabbitMQ: `/` is `.`, and `+` is `*`.

const SHARE = '$share/';

export const keyOf = (topic: string): string => topic.replaceAll('/', '.');

/** The topic of a routing key. A topic cannot hold a wildcard or a null, so those are replaced. */
export const topicOf = (key: string): string => key.replaceAll('.', '/').replace(/[+#\0]/g, '_');

/**
 * A dot in a topic splits a level in two, and `+` would miss it. Such a message is also routed by
 * this key, which has one word for each level.
 */
export function levelKeyOf(topic: string): string {
  const words = topic.split('/').map((level) => level.replaceAll('.', '/'));
  return words.join('.');
}

/** The keys to bind for a filter. Topic permissions apply to the first. */
export function bindingKeysOf(filter: string): string[] {
  const pattern = filter.replaceAll('+', '*');
  const needsLevelKey = filter.includes('.') && filter.includes('+');
  return needsLevelKey ? [keyOf(pattern), levelKeyOf(pattern)] : [keyOf(pattern)];
}

export const isTopic = (topic: string): boolean =>
  topic !== '' && !topic.includes('+') && !topic.includes('#');

export const isShared = (filter: string): boolean => filter.startsWith(SHARE);

/** A filter without the `$share/group/` of a shared subscription. */
export const patternOf = (filter: string): string =>
  isShared(filter) ? filter.slice(filter.indexOf('/', SHARE.length) + 1) : filter;

/**
 * As in RabbitMQ, the filter `a.b` matches the routing key `a.b` from other protocols, which
 * arrives as the topic `a/b`. So `a/b` is its alias. A filter without dots has none.
 */
export function aliasOf(filter: string): string | undefined {
  const pattern = patternOf(filter);
  return pattern.includes('.') ? pattern.replaceAll('.', '/') : undefined;
}

export function isFilter(filter: string): boolean {
  const levels = filter.split('/');
  if (isShared(filter) && (levels.length < 3 || !isTopic(levels[1]!))) return false;
  const last = levels.length - 1;
  const isLevel = (level: string, index: number): boolean =>
    level === '' || level === '+' || (level === '#' && index === last) || isTopic(level);
  return patternOf(filter) !== '' && levels.every(isLevel);
}
