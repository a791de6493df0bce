import { DRAFT, type Folder } from '../files/folder.js';
import type { Quarantine } from '../files/quarantine.js';
import type { FileSizes } from '../manifest.js';
import { Ending, type Progress } from './records.js';
import type { Segment } from './segment.js';
import type { Segments } from './segments.js';
import { Survey } from './survey.js';
import { TOMBSTONE } from './tombstones.js';

/** A log as it was left, ready to go on from. */
export interface Recovered {
  readonly segments: Segments;
  readonly progress: Progress;
  /** The segment that was the head, unless it had been sealed. */
  readonly unsealed: Segment | undefined;
}

/** Reads a log and tidies what a crash left. It needs no free space, as the disk may be full. */
export async function recover(
  folder: Folder,
  durable: FileSizes,
  quarantine: Quarantine,
): Promise<Recovered> {
  // A killed process leaves names and bytes that can be read, but that a power cut would take.
  await folder.sync();
  const { segments, progress, flaws, ending, vouched } = await Survey.of(folder, durable);
  for (const flaw of flaws) await quarantine.admit(flaw);

  const last = segments.all.at(-1);
  if (last?.name.generation === 0) await folder.adopt(last.file, vouched, last.synced);

  const needed = new Set(segments.all.flatMap(({ file, summaryFile }) => [file, summaryFile]));
  for (const file of await folder.list()) {
    const ours = [DRAFT, '.segment', '.summary'].some((suffix) => file.endsWith(suffix));
    if (ours && !needed.has(file)) await folder.remove(file);
    if (file.endsWith(TOMBSTONE)) await folder.makeEmpty(file);
  }

  progress.epoch++;
  if (ending !== Ending.log) progress.doubtfulBelow = progress.nextPosition;
  return { segments, progress, unsealed: ending === Ending.segment ? undefined : last };
}
