import { CATALOG, readLastCommit } from './catalog/commits.js';
import { type CatalogContents, readCatalog } from './catalog/contents.js';
import type { Disk } from './files/disk.js';
import type { Folder } from './files/folder.js';
import { describeDamage } from './files/quarantine.js';
import {
  CREATED_MARKER,
  FORMAT,
  FORMAT_FILE,
  KEEP_ORPHANS,
  logFolders,
  readFormat,
  storageFolder,
  streamFolders,
} from './layout.js';
import { CHECKPOINT_LENGTH, Ending } from './log/records.js';
import { LogScan } from './log/recovery.js';
import { replay } from './log/replay.js';
import { parseSegmentName, supersedes, TOMBSTONE, tombstoneOf } from './log/segment.js';
import { type FileSizes, MANIFEST, readManifest } from './manifest.js';
import { inspectStreams } from './stream/recovery.js';
import { surveyStreams } from './stream/survey.js';

/** How a storage compares with what it should hold. */
export interface Audit {
  /** Absent if the format file is missing or damaged. */
  readonly format: number | undefined;
  /** A line for each file that is missing or incomplete. */
  readonly losses: readonly string[];
  readonly catalog: CatalogContents;
  /** Whether the catalog may lack changes. */
  readonly catalogInDoubt: boolean;
  /** The highest commit that is known to have been made. */
  readonly commit: number;
  /** The files that the manifest lists and that are complete. */
  readonly logs: Record<string, FileSizes>;
}

/** Whether anything was stored in the folder. A first start that crashed has stored nothing. */
export async function isUsed(folder: Folder): Promise<boolean> {
  if ((await folder.has(FORMAT_FILE)) || (await logFolders(folder)).length > 0) return true;
  if ((await readCatalog(folder)).commits > 1) return true;
  return ((await readManifest(folder))?.commit ?? 0) > 1;
}

/** Reports the loss if a folder that is now missing or empty was used before. */
export async function lossOfFolder(folder: Folder): Promise<string[]> {
  const { parent } = folder;
  if (!(await parent.has(CREATED_MARKER))) return [];
  const marker = parent.pathOf(CREATED_MARKER);
  return [`${folder.path} is missing or empty, though ${marker} shows that it was used`];
}

/** Checks a used storage for lost files and commits. It changes nothing. */
export async function audit(folder: Folder): Promise<Audit> {
  const losses: string[] = [];
  const unreadable = async (file: string): Promise<string> =>
    `${folder.pathOf(file)} is ${(await folder.has(file)) ? 'damaged' : 'missing'}`;

  const format = await readFormat(folder);
  if (format === undefined) losses.push(await unreadable(FORMAT_FILE));
  // With format 1, a manifest is left from an unfinished migration. An older version may have run
  // since, so it is ignored.
  const manifest = format === 1 ? undefined : await readManifest(folder);
  if (format === FORMAT && !manifest) losses.push(await unreadable(MANIFEST));

  const catalog = await readCatalog(folder);
  const commit = format === 1 ? 0 : Math.max(manifest?.commit ?? 0, await readLastCommit(folder));
  let catalogProblem: string | undefined;
  if (!(await folder.has(CATALOG))) catalogProblem = 'is missing';
  else if (catalog.incomplete) catalogProblem = 'is damaged';
  else if (catalog.commits < commit) {
    catalogProblem = `is cut short or out of date: it ends at commit ${catalog.commits} of ${commit}`;
  } else if (format === 1) catalogProblem = await checkFormat1Catalog(folder, catalog);
  if (catalogProblem)
    losses.push(`${folder.pathOf(CATALOG)} ${catalogProblem}, so part of the topology is lost`);

  const logs: Record<string, FileSizes> = {};
  for (const [name, sizes] of Object.entries(manifest?.logs ?? {})) {
    logs[name] = await auditLog(folder.child(name), sizes, losses);
  }
  for (const streams of await streamFolders(folder)) {
    for (const survey of await surveyStreams(streams)) losses.push(...survey.losses);
  }
  const catalogInDoubt = catalogProblem !== undefined || (format !== 1 && !manifest);
  return { format, losses, catalog, catalogInDoubt, commit, logs };
}

/** Adds to `losses`, and returns the listed files that are whole. */
async function auditLog(folder: Folder, sizes: FileSizes, losses: string[]): Promise<FileSizes> {
  const files = new Set(await folder.list());
  const segments = [...files].flatMap(
    (file) => parseSegmentName(file.replace(TOMBSTONE, '.segment')) ?? [],
  );
  const wasReclaimed = (segment: string): boolean =>
    files.has(tombstoneOf(segment)) ||
    segments.some((other) => supersedes(other, parseSegmentName(segment)!));

  const head = Object.keys(sizes).findLast(parseSegmentName);
  const whole: FileSizes = {};
  for (const [file, size] of Object.entries(sizes)) {
    const segment = file.replace(/\.summary$/, '.segment');
    if (files.has(file) && (await reaches(folder, file, size, file === head))) whole[file] = size;
    else if (!wasReclaimed(segment)) {
      const state = files.has(file) ? 'is cut short' : 'is missing';
      const outcome =
        file === segment ? 'the messages there are lost' : 'removed messages would come back';
      losses.push(`${folder.pathOf(file)} ${state}, so ${outcome}`);
    }
  }
  return whole;
}

/** Whether the file has `size` bytes of data. The head may be longer only by preallocated zeros. */
function reaches(folder: Folder, name: string, size: number, isHead: boolean): Promise<boolean> {
  return folder.using(name, 'read', async (file) => {
    if (file.size() < size) return false;
    if (!isHead || size < CHECKPOINT_LENGTH) return true;
    const last = Buffer.alloc(CHECKPOINT_LENGTH);
    await file.read(last, size - last.length);
    return last.some((byte) => byte !== 0);
  });
}

/**
 * Format 1 does not record the length of its catalog, but the log reveals most truncations. Returns
 * the evidence of one, if there is any.
 */
async function checkFormat1Catalog(
  folder: Folder,
  catalog: CatalogContents,
): Promise<string | undefined> {
  if (await folder.has(KEEP_ORPHANS)) return undefined;
  // Search every commit, because a crash may leave messages of a queue that was deleted.
  const history = await folder.read(CATALOG, 0, catalog.size);
  for (const log of await logFolders(folder)) {
    const scanned = await LogScan.of(log);
    const { ending, progress } = scanned;
    // A clean stop ends the catalog with an empty commit, if it has changed since the start.
    if (ending === Ending.log && progress.epoch > 0) {
      const neverCrashed = progress.doubtfulBelow === 0;
      const unfinished = catalog.endsMidCommit || (neverCrashed && !catalog.endsEmpty);
      const emptied = catalog.rows.empty && progress.nextPosition > 1;
      if (unfinished || emptied) return 'is cut short, though the stop was clean';
    }
    for (const owner of await ownersIn(scanned)) {
      if (!history.includes(owner.split('/', 1)[0]!)) {
        return `is cut short or out of date: ${log.path} has messages of a queue that it lacks`;
      }
    }
  }
  return undefined;
}

async function ownersIn({ segments, progress }: LogScan): Promise<Set<string>> {
  const owners = new Set<string>();
  const visit = (owner: string): void => void owners.add(owner);
  const job = { visit, stop: progress.nextPosition, doubtfulBelow: 0 };
  await replay(segments, { quarantineRecord: async () => {} }, job);
  return owners;
}

/** Checks every record in a data directory, changing nothing, and returns a line for each problem. */
export async function inspectStorage(disk: Disk, dataDirectory: string): Promise<string[]> {
  const folder = storageFolder(disk, dataDirectory);
  const problems: string[] = [];
  try {
    if (!(await isUsed(folder))) return await lossOfFolder(folder);
    const { losses, catalog, logs } = await audit(folder);
    for (const line of [...losses, ...catalog.damages.map(describeDamage)]) problems.push(line);
    for (const log of await logFolders(folder)) {
      const scanned = await LogScan.of(log, logs[log.name]);
      for (const damage of scanned.damages) problems.push(describeDamage(damage));
    }
    for (const streams of await streamFolders(folder)) {
      for (const line of await inspectStreams(streams)) problems.push(line);
    }
  } catch (error) {
    problems.push((error as Error).message);
  }
  return problems;
}
