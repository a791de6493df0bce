import { setImmediate } from 'node:timers/promises';
import { RecordBuffer } from '../files/record-buffer.js';
import { writeAnnotationsPaced, writeRemovals } from './records.js';
import type { Segment } from './segment.js';

interface Summary {
  readonly segment: Segment;
  readonly bytes: Buffer;
  readonly amendedIn: number;
}

/**
 * Writes down which entries of these segments are removed, and the annotations of the others, so
 * that the later segments which say so can go. A summary may only hold changes that are durable,
 * or half of an atomic one could survive: `sync` comes between taking them and storing them.
 */
export async function summarise(
  segments: readonly Segment[],
  sync: () => Promise<void>,
): Promise<void> {
  const summaries: Summary[] = [];
  try {
    for (const segment of segments) {
      summaries.push(await take(segment));
      await setImmediate();
    }
    await sync();
    for (const { segment, bytes } of summaries) {
      await segment.folder.replace(segment.summaryFile, (file) => file.write([bytes], 0));
    }
    await segments[0]?.folder.sync();
    for (const { segment, bytes } of summaries) segment.summarised = bytes.length > 0;
  } catch (error) {
    for (const { segment, amendedIn } of summaries) {
      segment.amendedIn = Math.min(segment.amendedIn, amendedIn);
    }
    throw error;
  }
}

/** A change that is made meanwhile counts as a new amendment, whether or not it gets in. */
async function take(segment: Segment): Promise<Summary> {
  const { amendedIn } = segment;
  segment.amendedIn = Infinity;
  const out = new RecordBuffer(segment.name.salt);
  writeRemovals(out, segment.entries.removedRanges());
  await writeAnnotationsPaced(out, segment.entries.annotations.byPosition(segment.entries));
  const bytes = Buffer.concat(out.slice(0));
  out.release(out.size);
  return { segment, bytes, amendedIn };
}
