/** A first-in, first-out list whose `shift` stays cheap at any length, unlike an array's. */
export class Ring<T> {
  private slots: (T | undefined)[] = [];
  private head = 0;
  length = 0;

  /** The item `index` places behind the first. */
  at(index: number): T | undefined {
    if (index >= this.length) return undefined;
    return this.slots[(this.head + index) & (this.slots.length - 1)];
  }

  push(item: T): void {
    if (this.length === this.slots.length) this.resize(Math.max(4, this.length * 2));
    this.slots[(this.head + this.length++) & (this.slots.length - 1)] = item;
  }

  /** Adds an item before the first. */
  unshift(item: T): void {
    if (this.length === this.slots.length) this.resize(Math.max(4, this.length * 2));
    this.head = (this.head - 1) & (this.slots.length - 1);
    this.slots[this.head] = item;
    this.length++;
  }

  /** Takes the last item. */
  pop(): T | undefined {
    if (this.length === 0) return undefined;
    const index = (this.head + --this.length) & (this.slots.length - 1);
    const item = this.slots[index];
    this.slots[index] = undefined;
    return item;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.slots[this.head];
    this.slots[this.head] = undefined;
    this.head = (this.head + 1) & (this.slots.length - 1);
    if (--this.length === 0 && this.slots.length > 1024) this.resize(4);
    return item;
  }

  /** Drops the items that fail the test, and keeps the order of the rest. */
  retain(test: (item: T) => boolean): void {
    for (let left = this.length; left > 0; left--) {
      const item = this.shift() as T;
      if (test(item)) this.push(item);
    }
  }

  private resize(capacity: number): void {
    const slots = new Array<T | undefined>(capacity).fill(undefined);
    for (let index = 0; index < this.length; index++) slots[index] = this.at(index);
    this.slots = slots;
    this.head = 0;
  }
}
