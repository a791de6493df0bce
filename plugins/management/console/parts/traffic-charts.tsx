import type { VNode } from 'preact';
import type { Counter, Depth, Details, Traffic } from '../api/types.js';
import { count, perSecond } from '../format.js';
import { Chart } from './chart.js';
import { Card } from './layout.js';

const FLOW: Record<string, Counter> = {
  Publish: 'publish',
  Deliver: 'deliver_get',
  Ack: 'ack',
  Redeliver: 'redeliver',
};

/** The samples of a counter only ever grow, so each rate comes from two of them. */
function rates({ samples = [] }: Partial<Details> = {}): Map<number, number> {
  return new Map(
    samples.slice(1).map((earlier, index) => {
      const later = samples[index]!;
      const seconds = (later.timestamp - earlier.timestamp) / 1000;
      return [later.timestamp, Math.max(later.sample - earlier.sample, 0) / seconds];
    }),
  );
}

function levels({ samples = [] }: Partial<Details> = {}): Map<number, number> {
  return new Map(samples.map(({ timestamp, sample }) => [timestamp, sample]));
}

interface RateChartProps {
  of: Traffic;
  counters?: Record<string, Counter>;
}

export function RateChart({ of, counters = FLOW }: RateChartProps): VNode {
  const lines = Object.entries(counters).map(([label, counter]) => [
    label,
    rates(of.message_stats?.[`${counter}_details`]),
  ]);
  return (
    <Card title="Message rates">
      <Chart lines={Object.fromEntries(lines)} format={perSecond} />
    </Card>
  );
}

export function DepthChart({ of }: { of: Depth }): VNode {
  const lines = {
    Ready: levels(of.messages_ready_details),
    Unacked: levels(of.messages_unacknowledged_details),
  };
  return (
    <Card title="Queued messages">
      <Chart lines={lines} format={count} />
    </Card>
  );
}
