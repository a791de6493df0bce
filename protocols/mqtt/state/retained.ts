import { type Clock, forEachPaced, type Message, type Timer } from 'warrenmq';
import { notesOf } from '../mapping/notes.js';
import { TopicTree } from '../mapping/topic-tree.js';
import { topicOf } from '../mapping/topics.js';
import type { Journal } from './journal.js';

const BATCH_COUNT = 256;
const BATCH_BYTES = 512 * 1024;

interface Kept {
  readonly position: number;
  readonly size: number;
  readonly expiry: Timer | undefined;
  gone: boolean;
}

const topicOfMessage = (message: Message): string =>
  notesOf(message).topic ?? topicOf(message.routingKey);

/** The retained messages of a vhost. Memory holds their topics, and the journal the rest. */
export class Retained {
  private readonly topics = new TopicTree<Kept>();
  private latestPosition = -1;

  constructor(
    private readonly journal: Journal,
    private readonly clock: Clock,
  ) {}

  /** Makes a message the retained one of its topic. An empty one only clears the topic. */
  keep(message: Message): void {
    const { journal } = this;
    if (message.bodySize === 0) this.clear(topicOfMessage(message));
    else this.index(message, journal.append({ kind: 'retained' }, message));
  }

  index(message: Message, position: number): void {
    const topic = topicOfMessage(message);
    const { expiresAt } = notesOf(message);
    this.clear(topic);
    const expire = (): void => this.clear(topic);
    const expiry = expiresAt === undefined ? undefined : this.clock.at(expiresAt, expire);
    this.latestPosition = position;
    this.topics.set(topic, { position, size: message.bodySize, expiry, gone: false });
  }

  /** Hands over the messages that a filter matches, for as long as `ready` resolves with true. */
  async replay(
    filter: string,
    take: (message: Message) => void,
    ready: () => Promise<boolean>,
  ): Promise<void> {
    for (const batch of batches(await this.matching(filter))) {
      if (!(await ready())) return;
      const messages = await this.journal.ledger.read(batch.map(({ position }) => position));
      for (const [index, message] of messages.entries()) {
        // The subscriber has had the successor of one that is gone, and must not end on the old.
        if (message && !batch[index]!.gone) take(message);
      }
    }
  }

  /** What is retained during the search is left out, as the subscriber gets that as it comes. */
  private async matching(filter: string): Promise<Kept[]> {
    const { latestPosition } = this;
    const found: Kept[] = [];
    await forEachPaced(this.topics.topicsMatching(filter), (kept) => {
      if (kept && kept.position <= latestPosition) found.push(kept);
    });
    return found;
  }

  private clear(topic: string): void {
    const kept = this.topics.get(topic);
    if (!kept) return;
    kept.gone = true;
    kept.expiry?.cancel();
    this.topics.delete(topic);
    this.journal.ledger.remove(kept.position);
  }
}

function* batches(all: readonly Kept[]): Generator<Kept[]> {
  let batch: Kept[] = [];
  let bytes = 0;
  for (const kept of all) {
    batch.push(kept);
    bytes += kept.size;
    if (batch.length < BATCH_COUNT && bytes < BATCH_BYTES) continue;
    yield batch;
    batch = [];
    bytes = 0;
  }
  if (batch.length > 0) yield batch;
}
