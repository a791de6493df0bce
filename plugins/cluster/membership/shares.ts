import type { View } from '../../storage-postgres/index.js';
import { type Node, type Status, takesLogs } from './status.js';

const SHARD = 'shard-';
const PINNED = 'node-';

export const shardName = (index: number): string => SHARD + String(index).padStart(4, '0');
export const isShard = (log: string): boolean => log.startsWith(SHARD);
/** The log of a member's transient queues. */
export const pinnedLog = (id: number): string => PINNED + id;
export const isPinned = (log: string): boolean => log.startsWith(PINNED);

/** How many shards a member is to hold. Older members take the ones that are left over. */
export function shareOf(
  self: number,
  members: readonly Node[],
  holders: View<Status>['holders'],
): number {
  const takers = members.filter(({ id, status }) => id === self || takesLogs(status));
  const shards = Object.keys(holders).filter(isShard).length;
  const rank = takers.findIndex(({ id }) => id === self);
  return Math.floor(shards / takers.length) + (rank < shards % takers.length ? 1 : 0);
}

/** The shards in an order in which their holders take turns, so that even a few queues spread. */
export function inTurns(holders: View<Status>['holders']): string[] {
  const counts = new Map<number, number>();
  const ranked = Object.keys(holders)
    .filter(isShard)
    .sort()
    .map((log) => {
      const holder = holders[log] ?? 0;
      const round = counts.get(holder) ?? 0;
      counts.set(holder, round + 1);
      return { log, round, holder };
    });
  return ranked.sort((a, b) => a.round - b.round || a.holder - b.holder).map(({ log }) => log);
}
