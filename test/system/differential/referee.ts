/**
 * Watches WarrenMQ from within, and tells the moves whose outcome need not be RabbitMQ's. It judges
 * by what the move set off, and never by whether the two brokers then agree.
 */
export class Referee {
  /** A queue has gone since this was last cleared. */
  deletion = false;
  /** For each queue, where its messages came from in this move. */
  #sources = new Map();
  /** For each priority queue, the priorities of its dead letters in this move. */
  #priorities = new Map();
  /** The queues that have dropped a message for their length in this move. */
  #overflowed = new Set();

  plugin = {
    name: 'referee',
    setup: (ctx) => {
      ctx.on('routed', (message, { queues, session }) => {
        const source = session ? 'a client' : message.header('x-last-death-queue');
        for (const queue of queues) note(this.#sources, queue, source);
      });
      ctx.on('settle', ({ queue }, outcome) => {
        if (outcome === 'requeue' || outcome === 'release') note(this.#sources, queue, 'a client');
      });
      ctx.on('deadLetter', (message, reason, queue) => {
        if (reason === 'maxlen') this.#overflowed.add(queue);
        const most = queue.arguments['x-max-priority'];
        if (reason !== 'rejected' || !most) return;
        note(this.#priorities, queue, Math.min(most, message.property('priority') ?? 0));
      });
      ctx.on('topology', ({ kind, action }) => {
        if (kind === 'queue' && action === 'deleted') this.deletion = true;
      });
    },
  };

  /** Why the queues may differ after this move. docs/rabbitmq.md lists each reason. */
  get excuse() {
    const several = (sets) => [...sets.values()].some(({ size }) => size > 1);
    if (several(this.#sources)) return 'a dead letter races with another message to one queue';
    if (several(this.#priorities)) return 'one move rejects messages of several priorities';
    if ([...this.#overflowed].some(({ deleted }) => deleted)) return 'a queue overflows as it ends';
    return undefined;
  }

  nextMove() {
    this.#sources.clear();
    this.#priorities.clear();
    this.#overflowed.clear();
  }
}

const note = (sets, queue, value) => sets.set(queue, (sets.get(queue) ?? new Set()).add(value));
