import { type Clock, forEachPaced, type Message, type Timer } from 'warrenmq';
import { annotationOf } from '../mapping/annotation.js';
import { TopicTree } from '../mapping/topic-tree.js';
import { topicOf } from '../mapping/topics.js';
import type { Journal } from './journal.js';

const BATCH_COUNT = 256;
const BATCH_BYTES = 512 * 1024;

interface RetainedEntry {
  readonly position: number;
  readonly size: number;
  readonly expiry: Timer | undefined;
  removed: boolean;
}

const topicOfMessage = (message: Message): string =>
  annotationOf(message).topic ?? topicOf(message.routingKey);

/** The retained messages of a vhost. Memory holds their topics, and the journal the rest. */
export class RetainedStore {
  private readonly topics = new TopicTree<RetainedEntry>();
  private latestPosition = -1;

  constructor(
    private readonly journal: Journal,
    private readonly clock: Clock,
  ) {}

  /** Makes a message the retained one of its topic. An empty one only clears the topic. */
  set(message: Message): void {
    const { journal } = this;
    if (message.bodySize === 0) this.clear(topicOfMessage(message));
    else this.index(message, journal.append({ kind: 'retained' }, message));
  }

  /** Records a message that is in the journal already. */
  index(message: Message, position: number): void {
    const topic = topicOfMessage(message);
    const { expiresAt } = annotationOf(message);
    this.clear(topic);
    const expire = (): void => this.clear(topic);
    const expiry = expiresAt === undefined ? undefined : this.clock.at(expiresAt, expire);
    this.latestPosition = position;
    this.topics.set(topic, { position, size: message.bodySize, expiry, removed: false });
  }

  /** Hands over the messages that a filter matches, for as long as `ready` resolves with true. */
  async replay(
    filter: string,
    visit: (message: Message) => void,
    ready: () => Promise<boolean>,
  ): Promise<void> {
    for (const batch of batches(await this.matching(filter))) {
      if (!(await ready())) return;
      const messages = await this.journal.ledger.read(batch.map(({ position }) => position));
      for (const [index, message] of messages.entries()) {
        // If it was replaced meanwhile, the subscriber has the new one and must not get the old.
        if (message && !batch[index]!.removed) visit(message);
      }
    }
  }

  /** Leaves out what is retained during the search, because the subscriber gets that live. */
  private async matching(filter: string): Promise<RetainedEntry[]> {
    const { latestPosition } = this;
    const found: RetainedEntry[] = [];
    await forEachPaced(this.topics.topicsMatching(filter), (entry) => {
      if (entry && entry.position <= latestPosition) found.push(entry);
    });
    return found;
  }

  private clear(topic: string): void {
    const entry = this.topics.get(topic);
    if (!entry) return;
    entry.removed = true;
    entry.expiry?.cancel();
    this.topics.delete(topic);
    this.journal.ledger.remove(entry.position);
  }
}

function* batches(all: readonly RetainedEntry[]): Generator<RetainedEntry[]> {
  let batch: RetainedEntry[] = [];
  let bytes = 0;
  for (const entry of all) {
    batch.push(entry);
    bytes += entry.size;
    if (batch.length < BATCH_COUNT && bytes < BATCH_BYTES) continue;
    yield batch;
    batch = [];
    bytes = 0;
  }
  if (batch.length > 0) yield batch;
}
