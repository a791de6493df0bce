import { expect } from 'vitest';

export const bodyOf = (number) => `${number}:`.padEnd([0, 40, 300][number % 3], `${number % 7}`);

/** What a broker has promised its clients, about each message in each queue that it was sent to. */
export class Promises {
  copies = new Map();
  transactions = [];
  published = 0;

  /** A copy that `moves` on, as a dead letter or after a delay, may be doubled by a crash. */
  add(number, queue, moves) {
    // `claims` counts the acks, purges and deletions that may have removed it.
    const copy = { number, queue, moves, confirmed: false, claims: 0, gone: false };
    this.copies.set(`${number} ${queue}`, copy);
    return copy;
  }

  copyOf({ message, queue }) {
    const number = Number.parseInt(message.body.toString(), 10);
    if (`${message.body}` !== bodyOf(number)) throw new Error(`message ${number} has damage`);
    return this.copies.get(`${number} ${message.header('x-first-death-queue') ?? queue.name}`);
  }

  in(queue) {
    return [...this.copies.values()].filter((copy) => copy.queue === queue);
  }

  missingFrom(found) {
    const isOwed = ({ confirmed, claims }) => confirmed && claims === 0;
    return [...this.copies.values()].filter((copy) => isOwed(copy) && !found.has(copy));
  }

  /** `found` has the copies in the order of delivery. A full disk may undo removals. */
  verify(found, removalsLast) {
    expect(found.has(undefined), 'a transient message has survived').toBe(false);
    expect(this.missingFrom(found), 'confirmed messages are lost').toEqual([]);
    const stayed = [...found].filter(({ moves }) => !moves);
    const overtaken = stayed.filter(({ queue, number }, at) => {
      return stayed[at - 1]?.queue === queue && stayed[at - 1].number > number;
    });
    expect(overtaken, 'messages are out of order').toEqual([]);
    const back = stayed.filter(({ gone }) => gone && removalsLast);
    expect(back, 'removed messages are back').toEqual([]);

    for (const { publishes, acks } of this.transactions) {
      const stored = publishes.filter(({ moves, claims }) => !moves && claims === 0);
      const taken = acks.filter(({ moves, claims, confirmed }) => {
        return !moves && claims === 1 && confirmed;
      });
      const outcomes = new Set(stored.map((copy) => found.has(copy)));
      for (const copy of taken)
        if (removalsLast || !found.has(copy)) outcomes.add(!found.has(copy));
      expect(outcomes.size, 'half of a transaction is lost').toBeLessThan(2);
    }
  }

  /** What a restarted broker has shown, it has promised. */
  renew(found) {
    this.transactions = [];
    for (const copy of this.copies.values()) {
      Object.assign(copy, { confirmed: found.has(copy), claims: 0, gone: !found.has(copy) });
    }
  }
}
