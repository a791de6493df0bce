import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Fetched } from 'warrenmq';
import type { Contents } from '../contents.js';

/** `basic.get`: takes the message that a consumer would get next, however long it takes to find. */
export async function fetchOne(contents: Contents, noAck: boolean): Promise<Fetched | undefined> {
  const { backlog, store } = contents;
  for (;;) {
    while (contents.pause) await contents.pause;
    contents.dispatcher?.catchUp();
    if (contents.ended) throw contents.ended;
    const entry = contents.head();
    if (entry?.message) {
      const message = contents.checkOut(backlog.shift(), noAck);
      const { redelivered } = entry;
      return { message, redelivered, token: entry, remaining: contents.countReady() };
    }
    const groups = contents.sidings?.groups;
    if (backlog.length > 0) await (entry ? store.readAhead.read(backlog.front) : nextTurn());
    else if (groups?.unsorted) await groups.sortOn();
    else return undefined;
  }
}
