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
 * Stores the removals and annotations of these segments in summary files, so that the later
 * segments which hold them can be deleted. A summary may hold only durable changes, or half of an
 * atomic change could survive. So `sync` runs between the snapshots and the writes.
 */
export async function summarise(
  segments: readonly Segment[],
  sync: () => Promise<void>,
): Promise<void> {
  const summaries: Summary[] = [];
  try {
    for (const segment of segments) {
      summaries.push(await snapshot(segment));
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

/** A change made during the snapshot counts as not summarised, even if the snapshot has it. */
async function snapshot(segment: Segment): Promise<Summary> {
  const { amendedIn } = segment;
  segment.amendedIn = Infinity;
  const out = new RecordBuffer(segment.name.salt);
  writeRemovals(out, segment.entries.removedRanges());
  await writeAnnotationsPaced(out, segment.entries.annotations.byPosition(segment.entries));
  const bytes = Buffer.concat(out.slice(0));
  out.release(out.size);
  return { segment, bytes, amendedIn };
}
