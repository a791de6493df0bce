import { CATALOG, type CatalogContents, readCatalog } from './catalog/commits.js';
import { readLastCommit } from './catalog/last-commit.js';
import type { Folder } from './files/folder.js';
import { doubtFormat1Catalog } from './format-1.js';
import { CREATED_MARKER, FORMAT, FORMAT_FILE, logFolders, readFormat } from './layout.js';
import { CHECKPOINT_LENGTH } from './log/records.js';
import { parseSegmentName, supersedes } from './log/segment.js';
import { TOMBSTONE, tombstoneOf } from './log/tombstones.js';
import { type FileSizes, MANIFEST, readManifest } from './manifest.js';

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
  /** What the manifest lists and is there. */
  readonly logs: Record<string, FileSizes>;
}

/** Whether anything was stored in the folder. A first start that crashed has stored nothing. */
export async function isUsed(folder: Folder): Promise<boolean> {
  if ((await folder.has(FORMAT_FILE)) || (await logFolders(folder)).length > 0) return true;
  if ((await readCatalog(folder)).commits > 1) return true;
  return ((await readManifest(folder))?.commit ?? 0) > 1;
}

/** A line that says so, if a folder that is not used once was. */
export async function lossOfFolder(folder: Folder): Promise<string[]> {
  const { parent } = folder;
  if (!(await parent.has(CREATED_MARKER))) return [];
  const marker = parent.pathOf(CREATED_MARKER);
  return [`${folder.path} is missing or empty, though ${marker} shows that it was used`];
}

/** Looks for what a used storage has lost, and changes nothing. */
export async function audit(folder: Folder): Promise<Audit> {
  const losses: string[] = [];
  const unreadable = async (file: string): Promise<string> =>
    `${folder.pathOf(file)} is ${(await folder.has(file)) ? 'damaged' : 'missing'}`;

  const format = await readFormat(folder);
  if (format === undefined) losses.push(await unreadable(FORMAT_FILE));
  // A manifest beside format 1 is from an unfinished migration, and an older version may have run since.
  const manifest = format === 1 ? undefined : await readManifest(folder);
  if (format === FORMAT && !manifest) losses.push(await unreadable(MANIFEST));

  const catalog = await readCatalog(folder);
  const commit = format === 1 ? 0 : Math.max(manifest?.commit ?? 0, await readLastCommit(folder));
  let doubt: string | undefined;
  if (!(await folder.has(CATALOG))) doubt = 'is missing';
  else if (catalog.incomplete) doubt = 'is damaged';
  else if (catalog.commits < commit) {
    doubt = `is cut short or out of date: it ends at commit ${catalog.commits} of ${commit}`;
  } else if (format === 1) doubt = await doubtFormat1Catalog(folder, catalog);
  if (doubt) losses.push(`${folder.pathOf(CATALOG)} ${doubt}, so part of the topology is lost`);

  const logs: Record<string, FileSizes> = {};
  for (const [name, sizes] of Object.entries(manifest?.logs ?? {})) {
    logs[name] = await auditLog(folder.child(name), sizes, losses);
  }
  const catalogInDoubt = doubt !== undefined || (format !== 1 && !manifest);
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

/** The head's length alone proves nothing, as zeros are laid ahead of the writer. */
function reaches(folder: Folder, name: string, size: number, isHead: boolean): Promise<boolean> {
  return folder.using(name, 'read', async (file) => {
    if (file.size() < size) return false;
    if (!isHead || size < CHECKPOINT_LENGTH) return true;
    const last = Buffer.alloc(CHECKPOINT_LENGTH);
    await file.read(last, size - last.length);
    return last.some((byte) => byte !== 0);
  });
}
