import { copyBytes, firstIndexWhere, type Message, type StoredEntry } from 'warrenmq';
import type { OwnerTable, SharedOwners } from './owners.js';

// An entry is its position past the batch's first (2 bytes), its owner's index (2), its priority
// (2), whether it is durable (1), where its message starts in the data (4), the message's length
// (4), its body's size (4) and its deadline (8). All are little-endian.
const POSITION = 0;
const OWNER = 2;
const PRIORITY = 4;
const DURABLE = 6;
const START = 7;
const LENGTH = 11;
const BODY_SIZE = 15;
const DEADLINE = 19;
const ENTRY_BYTES = 27;
const NO_PRIORITY = 0xffff;
/** Packing narrower fan-outs would save too little to pay for searching them. */
const MIN_MEAN_FAN_OUT = 4;

export const MAX_ENTRIES = 1024;
export const MAX_BYTES = 1024 * 1024;
/** How far past a batch's first position its last entry may be. */
export const MAX_SPAN = 0xffff;

type Notes = Record<number, [deliveries: number, notBefore: number]>;

/** A row of `warren.batches`, with the size of its data in place of the data. */
export interface BatchRow {
  readonly first: number;
  readonly removed: Buffer;
  readonly notes: string;
  readonly owners: string;
  readonly entries: Buffer;
  readonly size: number;
}

// Buffer's own methods check their arguments, which takes most of the time of a long replay.
const uint16At = (bytes: Buffer, at: number): number => bytes[at]! | (bytes[at + 1]! << 8);
const uint32At = (bytes: Buffer, at: number): number =>
  uint16At(bytes, at) + uint16At(bytes, at + 2) * 0x10000;

/** The bytes in a buffer of their own. In Node's pool, a few would keep 8 KiB in memory. */
function unpooled(source: Buffer, length = source.length): Buffer {
  if (source.length === length && source.buffer.byteLength === length) return source;
  const copy = Buffer.alloc(length);
  source.copy(copy, 0, 0, length);
  return copy;
}

const fanOutOf = (fanOuts: readonly number[], slot: number): number =>
  firstIndexWhere(fanOuts.length, (index) => fanOuts[index]! > slot) - 1;

/** Whether an entry is the one before it, but with the next position and the next owner. */
function continuesFanOut(entries: Buffer, at: number): boolean {
  const before = at - ENTRY_BYTES;
  if (uint16At(entries, at + OWNER) !== uint16At(entries, before + OWNER) + 1) return false;
  if (uint16At(entries, at) !== uint16At(entries, before) + 1) return false;
  for (let byte = PRIORITY; byte < ENTRY_BYTES; byte++) {
    if (entries[at + byte] !== entries[before + byte]) return false;
  }
  return true;
}

/**
 * Consecutive entries that share a row. All but the messages stays in memory. Once the row is stored,
 * the entries that one message has for many owners are kept as one, which stands for that fan-out.
 */
export class Batch {
  count = 0;
  live = 0;
  /** The bytes of its messages. Consecutive entries may share one message. */
  size = 0;
  owners: OwnerTable = [];
  /** As they are in the row, until that is stored. */
  entries: Buffer = Buffer.allocUnsafe(4 * ENTRY_BYTES);
  /** By position. */
  notes: Notes | undefined;
  /** The message of each entry, until the row is known to be stored. */
  messages: Message[] | undefined = [];
  /** Its entries have moved to another batch, so its row is gone or has other contents. */
  replaced = false;
  /** The bytes of the messages that an entry still needs. */
  liveSize = 0;
  /** One bit for each entry. Most batches of a backlog have lost none, and need no buffer. */
  private removed: Buffer | undefined;
  /** If present, `entries` has only the first entry of each fan-out, and these are their slots. */
  private fanOuts: number[] | undefined;
  /** The index of each owner, until the batch is sealed. */
  private ownerIndexes: Map<string, number> | undefined = new Map();

  constructor(readonly first: number) {}

  static of(
    { first, removed, notes, owners, entries, size }: BatchRow,
    shared: SharedOwners,
  ): Batch {
    const batch = new Batch(first);
    batch.entries = unpooled(entries);
    batch.size = size;
    batch.ownerIndexes = undefined;
    batch.owners = JSON.parse(owners);
    if (notes) batch.notes = JSON.parse(notes);
    if (removed.some((bits) => bits !== 0)) batch.removed = unpooled(removed);
    batch.count = entries.length / ENTRY_BYTES;
    if (batch.removed) for (const slot of batch.liveSlots()) batch.countAsLive(slot);
    else [batch.live, batch.liveSize] = [batch.count, size];
    batch.markStored(shared);
    return batch;
  }

  /** Whether its entries belong to a write already, so that no more can be added. */
  get sealed(): boolean {
    return this.ownerIndexes === undefined;
  }

  get last(): number {
    return this.positionAt(this.count - 1);
  }

  /** The bytes of the entries and the messages in its row. */
  get rowBytes(): number {
    return this.count * ENTRY_BYTES + this.size;
  }

  /** Whether rewriting it would free most of its row. */
  get sparse(): boolean {
    return this.live > 0 && this.liveSize * 4 < this.size && this.size > 4096;
  }

  hasRoomFor(message: Message): boolean {
    const added = message === this.messages!.at(-1) ? 0 : message.end - message.start;
    return this.count < MAX_ENTRIES && (added === 0 || this.size + added <= MAX_BYTES);
  }

  add(position: number, owner: string, message: Message, durable: boolean, deadline: number): void {
    const at = this.count++ * ENTRY_BYTES;
    if (at === this.entries.length) this.entries = Buffer.concat([this.entries], 4 * at);
    const { entries } = this;
    const messages = this.messages!;
    const length = message.end - message.start;
    if (message !== messages.at(-1)) this.size += length;
    messages.push(message);
    entries.writeUInt16LE(position - this.first, at);
    entries.writeUInt16LE(this.indexOfOwner(owner), at + OWNER);
    entries.writeUInt16LE(message.priority ?? NO_PRIORITY, at + PRIORITY);
    entries[at + DURABLE] = durable ? 1 : 0;
    entries.writeUInt32LE(this.size - length, at + START);
    entries.writeUInt32LE(length, at + LENGTH);
    entries.writeUInt32LE(message.bodySize, at + BODY_SIZE);
    entries.writeDoubleLE(deadline, at + DEADLINE);
    this.countAsLive(this.count - 1);
  }

  /** Frees the room for further entries, and leaves out the messages that no entry needs. */
  seal(): void {
    if (this.liveSize < this.size) this.omitRemovedMessages();
    this.entries = unpooled(this.entries, this.count * ENTRY_BYTES);
    this.removed &&= unpooled(this.removed, Math.ceil(this.count / 8));
    // An array that has been pushed to has spare room.
    this.owners = [...(this.owners as string[])];
    this.ownerIndexes = undefined;
  }

  /** From now on, its messages are read from the database, and its entries take less memory. */
  markStored(shared: SharedOwners): void {
    const owners = this.owners as string[];
    this.messages = undefined;
    if (owners.length < MIN_MEAN_FAN_OUT) return;
    this.owners = shared.share(owners);
    this.packFanOuts();
  }

  /** The bits of the entries that have been removed, as they are stored. */
  copyRemoved(): Buffer {
    const copy = Buffer.allocUnsafe(Math.ceil(this.count / 8)).fill(0);
    this.removed?.copy(copy);
    return copy;
  }

  /** The messages that make up the data of its row. */
  messagesOfRow(): Message[] {
    const found: Message[] = [];
    for (let slot = 0, at = 0; slot < this.count; slot++) {
      const length = this.lengthAt(slot);
      // The message has been left out, or an earlier entry shares it.
      if (length === 0 || this.startAt(slot) < at) continue;
      found.push(this.messages![slot]!);
      at += length;
    }
    return found;
  }

  /** The slot of an entry that has not been removed, or -1. */
  slotOf(position: number): number {
    let slot = Math.min(position - this.first, this.count - 1);
    // Only a batch that has been rewritten has gaps between its positions.
    for (let low = 0; low < slot && this.positionAt(slot) > position; ) {
      const middle = (low + slot) >> 1;
      if (this.positionAt(middle) < position) low = middle + 1;
      else slot = middle;
    }
    return slot >= 0 && this.positionAt(slot) === position && this.isLive(slot) ? slot : -1;
  }

  liveSlots(): number[] {
    const slots: number[] = [];
    for (let slot = 0; slot < this.count; slot++) if (this.isLive(slot)) slots.push(slot);
    return slots;
  }

  /** The slots of one owner's entries that have not been removed. */
  liveSlotsOf(owner: string): number[] {
    const { entries, fanOuts, count } = this;
    const slots: number[] = [];
    const index = this.live > 0 ? this.owners.indexOf(owner) : -1;
    if (index < 0) return slots;
    for (let record = 0, from = 0; from < count; record++) {
      const to = fanOuts ? (fanOuts[record + 1] ?? count) : from + 1;
      const slot = from + index - uint16At(entries, record * ENTRY_BYTES + OWNER);
      if (slot >= from && slot < to && this.isLive(slot)) slots.push(slot);
      from = to;
    }
    return slots;
  }

  remove(slot: number): void {
    this.removed ??= Buffer.alloc(Math.ceil((this.sealed ? this.count : MAX_ENTRIES) / 8));
    this.removed[slot >> 3]! |= 1 << (slot & 7);
    this.live--;
    if (!this.isShared(slot, 1) && !this.isShared(slot, -1)) this.liveSize -= this.lengthAt(slot);
    if (this.notes) delete this.notes[this.positionAt(slot)];
  }

  /** Call this once its entries are in another batch. */
  retire(): void {
    this.replaced = true;
    this.live = 0;
  }

  isLive(slot: number): boolean {
    return !this.removed || (this.removed[slot >> 3]! & (1 << (slot & 7))) === 0;
  }

  isDurable(slot: number): boolean {
    return this.entries[this.offsetOf(slot) + DURABLE] === 1;
  }

  positionAt(slot: number): number {
    return this.first + this.countedAt(slot, POSITION);
  }

  ownerAt(slot: number): string {
    return this.owners.at(this.countedAt(slot, OWNER))!;
  }

  startAt(slot: number): number {
    return uint32At(this.entries, this.offsetOf(slot) + START);
  }

  lengthAt(slot: number): number {
    return uint32At(this.entries, this.offsetOf(slot) + LENGTH);
  }

  entryAt(slot: number, doubtfulBelow = 0): StoredEntry {
    const at = this.offsetOf(slot);
    const position = this.positionAt(slot);
    const priority = uint16At(this.entries, at + PRIORITY);
    const note = this.notes?.[position];
    return {
      position,
      bodySize: uint32At(this.entries, at + BODY_SIZE),
      priority: priority === NO_PRIORITY ? undefined : priority,
      deadline: this.entries.readDoubleLE(at + DEADLINE),
      deliveries: note ? note[0] : 0,
      notBefore: note ? note[1] : 0,
      doubtful: position < doubtfulBelow,
      transient: !this.isDurable(slot) || undefined,
    };
  }

  /** Where `entries` has the entry, or the first of its fan-out. */
  private offsetOf(slot: number): number {
    return (this.fanOuts ? fanOutOf(this.fanOuts, slot) : slot) * ENTRY_BYTES;
  }

  /** A field that counts up within a fan-out. */
  private countedAt(slot: number, field: typeof POSITION | typeof OWNER): number {
    const { entries, fanOuts } = this;
    if (!fanOuts) return uint16At(entries, slot * ENTRY_BYTES + field);
    const index = fanOutOf(fanOuts, slot);
    return uint16At(entries, index * ENTRY_BYTES + field) + slot - fanOuts[index]!;
  }

  private packFanOuts(): void {
    const { entries, count } = this;
    const fanOuts = [0];
    for (let slot = 1; slot < count; slot++) {
      if (continuesFanOut(entries, slot * ENTRY_BYTES)) continue;
      if (fanOuts.push(slot) * MIN_MEAN_FAN_OUT > count) return;
    }
    this.fanOuts = [...fanOuts];
    this.entries = Buffer.alloc(fanOuts.length * ENTRY_BYTES);
    for (const [index, slot] of fanOuts.entries()) {
      const at = slot * ENTRY_BYTES;
      copyBytes(entries, at, at + ENTRY_BYTES, this.entries, index * ENTRY_BYTES);
    }
  }

  /** Their entries keep their slots, with a length of 0. */
  private omitRemovedMessages(): void {
    const { entries, count } = this;
    const messages = this.messages!;
    this.size = 0;
    for (let from = 0, to = 0; from < count; from = to) {
      let needed = false;
      for (; to < count && messages[to] === messages[from]; to++) needed ||= this.isLive(to);
      const length = needed ? this.lengthAt(from) : 0;
      for (let slot = from; slot < to; slot++) {
        entries.writeUInt32LE(this.size, slot * ENTRY_BYTES + START);
        entries.writeUInt32LE(length, slot * ENTRY_BYTES + LENGTH);
      }
      this.size += length;
    }
  }

  private indexOfOwner(owner: string): number {
    const owners = this.owners as string[];
    if (owner === owners.at(-1)) return owners.length - 1;
    const index = this.ownerIndexes!.get(owner) ?? owners.push(owner) - 1;
    this.ownerIndexes!.set(owner, index);
    return index;
  }

  private countAsLive(slot: number): void {
    this.live++;
    if (!this.isShared(slot, -1)) this.liveSize += this.lengthAt(slot);
  }

  /** Whether a later entry, or an earlier one, still needs the message of this one. */
  private isShared(slot: number, step: 1 | -1): boolean {
    const start = this.startAt(slot);
    for (let at = slot + step; at >= 0 && at < this.count; at += step) {
      if (this.startAt(at) !== start) return false;
      if (this.isLive(at)) return true;
    }
    return false;
  }
}
