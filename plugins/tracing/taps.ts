import { randomUUID } from 'node:crypto';
import type { Message, PluginContext, Routing, Vhost } from 'warrenmq';
import { LIFE, type TraceEvent } from './events.js';
import { isTrace } from './firehose.js';

type Details = Omit<TraceEvent, 'time' | 'vhost' | 'message'>;

/** Receives the events of the vhosts that it watches. */
export interface Observer {
  watches(vhost: Vhost): boolean;
  observe(event: TraceEvent): void;
}

const settlements = {
  ack: 'acked',
  requeue: 'requeued',
  release: 'requeued',
  reject: 'rejected',
} as const;

/** Turns the kernel's hooks into events, until the function that it returns is called. */
export function tap(ctx: Pick<PluginContext, 'on' | 'clock'>, observer: Observer): () => void {
  const wanted = (vhost: Vhost, message: Message): boolean =>
    observer.watches(vhost) && !isTrace(message);
  const emit = (vhost: Vhost, message: Message, details: Details): void =>
    observer.observe({ time: ctx.clock.now(), vhost, message, ...details });

  const untaps = [
    ctx.on('publish', (message, { connection }) => {
      if (!observer.watches(connection.vhost)) return undefined;
      return message.with({ annotations: { [LIFE]: randomUUID() } });
    }),
    ctx.on('routed', (message, routing) => {
      const { vhost } = routing.exchange;
      if (!wanted(vhost, message)) return;
      for (const step of stepsOf(message, routing)) emit(vhost, message, step);
    }),
    ctx.on('deliver', ({ message, queue, redelivered }, session) => {
      if (!wanted(queue.vhost, message)) return;
      emit(queue.vhost, message, { type: 'delivered', session, queue: queue.name, redelivered });
    }),
    ctx.on('settle', ({ message, queue }, outcome, session) => {
      if (!wanted(queue.vhost, message)) return;
      emit(queue.vhost, message, { type: settlements[outcome], session, queue: queue.name });
    }),
    ctx.on('deadLetter', (message, reason, { vhost, name }) => {
      // The `settle` hook has already reported a rejection, with the client that made it.
      if (reason === 'rejected' || !wanted(vhost, message)) return;
      const type = reason === 'expired' ? 'expired' : 'dropped';
      emit(vhost, message, { type, queue: name, reason });
    }),
  ];
  return () => {
    for (const untap of untaps) untap();
  };
}

/**
 * The events of one routing: where the message came from, unless it was held, and where it goes.
 */
function stepsOf(message: Message, { queues, held, released, session }: Routing): Details[] {
  const routedQueues = queues.map(({ name }) => name);
  const steps: Details[] = [];
  if (session) steps.push({ type: 'published', session, routedQueues });
  else if (!released) {
    const queue = message.header('x-last-death-queue');
    const reason = String(message.header('x-last-death-reason'));
    if (typeof queue === 'string') steps.push({ type: 'dead-lettered', queue, reason });
  }
  if (held) steps.push({ type: 'held' });
  if (queues.length > 0) steps.push({ type: 'routed', routedQueues });
  else if (!held) steps.push({ type: 'unroutable' });
  return steps;
}
