import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { count, plural } from '../../format.js';
import { exchangeId, exchangeTitle } from '../../parts/labels.js';
import { href } from '../../state/route.js';
import type { Graph, GraphEdge, GraphNode } from './graph.js';
import { arrange } from './layout.js';

const WIDTH = 180;
const HEIGHT = 46;
const COLUMN = WIDTH + 160;
const ROW = HEIGHT + 14;
const MARGIN = 28;
const TURN = 28;
/** A wide drawing shrinks this far to fit, and beyond that scrolls. */
const MIN_SCALE = 0.8;

interface Point {
  x: number;
  y: number;
}

function shorten(text: string, length: number): string {
  const letters = [...text];
  if (letters.length <= length) return text;
  // Generated names differ at their ends, so the middle is cut out.
  const half = (length - 1) / 2;
  return [...letters.slice(0, Math.ceil(half)), '…', ...letters.slice(-Math.floor(half))].join('');
}

export function Drawing({ graph, vhost }: { graph: Graph; vhost: string }): VNode {
  const [pointed, setPointed] = useState<number>();
  const corners = arrange(graph).map(({ column, row }) => ({
    x: MARGIN + column * COLUMN,
    y: MARGIN + row * ROW,
  }));
  const width = Math.max(...corners.map(({ x }) => x)) + WIDTH + MARGIN;
  const height = Math.max(...corners.map(({ y }) => y)) + HEIGHT + MARGIN;
  return (
    <div class="scroller topology">
      <svg
        viewBox={`0 0 ${width} ${height}`}
        style={{ maxWidth: `${width}px`, minWidth: `${width * MIN_SCALE}px` }}
        aria-label="Exchanges, queues and the routes between them"
      >
        <marker
          id="arrow"
          viewBox="0 0 8 8"
          refX="7"
          refY="4"
          markerWidth="5"
          markerHeight="5"
          orient="auto"
        >
          <path d="M0 0 8 4 0 8z" />
        </marker>
        {graph.links.map((link) => (
          <Edge
            key={`${link.from} ${link.to} ${link.kind}`}
            link={link}
            from={corners[link.from]!}
            to={corners[link.to]!}
            lit={pointed === link.from || pointed === link.to}
          />
        ))}
        {graph.nodes.map((node, index) => (
          <a
            key={`${node.kind} ${node.name}`}
            href={href(`${node.kind}s`, vhost, exchangeId(node.name))}
            aria-label={`${node.kind} ${exchangeTitle(node.name)}: ${summary(node)}`}
            onPointerEnter={() => setPointed(index)}
            onPointerLeave={() => setPointed(undefined)}
            onFocus={() => setPointed(index)}
            onBlur={() => setPointed(undefined)}
          >
            <Box node={node} at={corners[index]!} />
          </a>
        ))}
      </svg>
    </div>
  );
}

function summary({ kind, type, messages = 0, consumers = 0, omitted }: GraphNode): string {
  if (kind === 'queue') return `${count(messages)} queued · ${plural(consumers, 'consumer')}`;
  return omitted ? `${type} · ${count(omitted)} more bound` : type;
}

function Box({ node, at }: { node: GraphNode; at: Point }): VNode {
  const stuck = node.messages && !node.consumers;
  return (
    <g class={`${node.kind} ${stuck ? 'warn' : ''}`} transform={`translate(${at.x} ${at.y})`}>
      <title>{node.name}</title>
      <rect width={WIDTH} height={HEIGHT} rx={node.kind === 'exchange' ? HEIGHT / 2 : 6} />
      <text x={WIDTH / 2} y={20} class="title">
        {shorten(exchangeTitle(node.name), 22)}
      </text>
      <text x={WIDTH / 2} y={36}>
        {shorten(summary(node), 30)}
      </text>
    </g>
  );
}

interface EdgeProps {
  link: GraphEdge;
  from: Point;
  to: Point;
  lit: boolean;
}

/** It bends early, which leaves a straight stretch for the label. */
function forwards(start: Point, end: Point): string {
  const bent = end.x - 110;
  return `C${start.x + 25} ${start.y} ${start.x + 15} ${end.y} ${bent} ${end.y} H${end.x}`;
}

/** It turns into the gap below its row, runs back, and turns again. */
function backwards(start: Point, end: Point): string {
  const lane = start.y + ROW / 2;
  const turn = end.x - TURN;
  const out = `c${TURN} 0 ${TURN} ${ROW / 2} 0 ${ROW / 2}`;
  return `${out} H${end.x} C${turn} ${lane} ${turn} ${end.y} ${end.x} ${end.y}`;
}

function Edge({ link, from, to, lit }: EdgeProps): VNode {
  const start = { x: from.x + WIDTH, y: from.y + HEIGHT / 2 };
  const end = { x: to.x - 2, y: to.y + HEIGHT / 2 };
  const returns = end.x < start.x;
  const course = returns ? backwards(start, end) : forwards(start, end);
  const labelAt = returns ? { x: from.x - 20, y: start.y + ROW / 2 } : end;
  const more = link.count > 1 ? ` +${count(link.count - 1)}` : '';
  const label = link.kind === 'binding' ? shorten(link.keys[0] ?? '', 20) + more : link.kind;
  return (
    <g class={`link ${link.kind} ${lit ? 'lit' : ''}`}>
      <title>{link.keys.join('\n')}</title>
      <path d={`M${start.x} ${start.y} ${course}`} marker-end="url(#arrow)" />
      <text x={labelAt.x - 10} y={labelAt.y - 6}>
        {label}
      </text>
    </g>
  );
}
