import type { MemberRow } from '../../storage-postgres/index.js';

/** What a node says of itself with each renewal of its lease. Later versions may add fields. */
export interface Status {
  phase: 'starting' | 'running' | 'stopping';
  /** An operator has taken it out of service. */
  drained: boolean;
  /** It has taken itself out of service, as it cannot talk to other nodes. */
  isolated: boolean;
  address?: { readonly host: string; readonly port: number };
  /** The ids of the members that it has had no link to for a while. */
  unreachable: readonly number[];
  alarms: readonly string[];
  /** Its lease in milliseconds, and its version of WarrenMQ. */
  readonly lease: number;
  readonly version: string;
}

export type Node = MemberRow<Status>;

/** Whether a node takes a share of the logs. */
export const takesLogs = ({ phase, drained, isolated }: Status): boolean =>
  phase === 'running' && !drained && !isolated;

/**
 * Of two nodes that both live but cannot talk to each other, one has to stand aside: that with
 * more broken links or, if they have as many, the younger.
 */
export function mustStandAside(self: number | null, members: readonly Node[]): boolean {
  const cutOff = (one: Node): Node[] =>
    members.filter(
      (other) =>
        one.status.unreachable.includes(other.id) && other.status.unreachable.includes(one.id),
    );
  const own = members.find(({ id }) => id === self);
  const rivals = own ? cutOff(own) : [];
  const serving = rivals.filter(({ status }) => !status.drained);
  return serving.some((rival) => (rivals.length - cutOff(rival).length || self! - rival.id) > 0);
}
