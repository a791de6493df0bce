import { kindOf } from '../files/framing.js';
import { type Extent, scanBytes } from '../files/scan.js';
import { Entries } from './entries.js';
import type { Row } from './entry-table.js';
import { hasGaps, SLOTS_PER_BLOCK } from './index-records.js';
import { MemoryTable } from './memory-table.js';
import { addTargets, hasValidTargets } from './message-record.js';
import { fitsKind, isAmendment, MESSAGE } from './records.js';

/** Reads the table of a segment's entries from its bytes, as a replacement for its index. */
export function rebuildTable(bytes: Buffer, salt: number, entries: Entries): MemoryTable {
  const found = new Entries(0, () => found.table);
  const gaps = scanBytes(bytes, salt, (data, start, end, offset) => {
    const kind = kindOf(data, start);
    if (kind === MESSAGE) {
      if (!hasValidTargets(data, start, end, found.last)) return false;
      addTargets(found, data, start, end, offset);
    } else if (!fitsKind(kind, end - start)) return false;
    else if (isAmendment(data, start)) found.table.keep(data, start, end);
    return true;
  });
  const isSame = (['count', 'first', 'last'] as const).every((key) => found[key] === entries[key]);
  return isSame ? found.table : realign(found.table, gaps, entries);
}

/**
 * The segment is damaged too, and has lost entries. Removals are kept by slot, so the others must
 * keep theirs: each lost entry gets a stand-in, which is transient and removed.
 */
function realign(found: MemoryTable, gaps: readonly Extent[], entries: Entries): MemoryTable {
  const rows = new Array<Row & { owner: string }>(found.count);
  for (const { owner, visit } of found.allRows()) {
    visit((row) => {
      rows[row.slot] = { ...row, owner };
    });
  }
  const table = new MemoryTable();
  table.keep(found.amendments);
  const offsetAt = (at: number): number => (at < found.count ? found.offsetAt(at) : entries.end);
  const followsGap = (at: number): boolean =>
    gaps.some(({ start }) => start < offsetAt(at) && (at === 0 || start > offsetAt(at - 1)));
  const firstOfBlock = (slot: number): number => {
    if (slot >= entries.count) return entries.last + 1;
    const listed = hasGaps(entries) && entries.index?.overview.slotPositions;
    return listed ? listed[slot / SLOTS_PER_BLOCK]! : entries.first + slot;
  };

  for (let from = 0; from < entries.count; from += SLOTS_PER_BLOCK) {
    const to = Math.min(from + SLOTS_PER_BLOCK, entries.count);
    const stop = found.slotFrom(firstOfBlock(to));
    let position = firstOfBlock(from);
    let at = found.slotFrom(position);
    const lost = to - from - (stop - at);
    let missing = lost;
    // Where positions have gaps, the lost entries could lie at any of several damaged places.
    let places = 0;
    for (; at <= stop; at++) {
      const next = at < stop ? rows[at]!.position : firstOfBlock(to);
      const isPlace = next > position && (followsGap(at) || (at === stop && missing > 0));
      if (isPlace) places++;
      for (; isPlace && missing > 0 && position < next; missing--) {
        entries.removeAt(table.count);
        table.add(position++, offsetAt(at), '', 0, undefined, Infinity, false);
      }
      if (at === stop) break;
      const { owner, bodySize, priority, deadline, transient } = rows[at]!;
      table.add(next, offsetAt(at), owner, bodySize, priority, deadline, !transient);
      position = next + 1;
    }
    if (lost === 0 || places < 2 || !hasGaps(entries)) continue;
    // The slots may have shifted. Removed messages come back, so that no live one is lost.
    entries.shifts++;
    for (let slot = from; slot < to; slot++) {
      entries.annotations.delete(slot);
      if (!table.isTransient(slot) && entries.removed.delete(slot)) entries.live++;
    }
  }
  entries.transient = 0;
  for (let slot = 0; slot < table.count; slot++) if (table.isTransient(slot)) entries.transient++;
  return table;
}
