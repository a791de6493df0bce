import { Ring } from '../../collections/ring.js';

/** The catalog's row for a binding. It is a stored format: a later version may only add fields. */
export interface BindingRecord {
  /** The ids of the two ends. */
  readonly source: string;
  readonly destination: string;
  readonly key: string;
  readonly arguments: string;
}

const FIELDS = 4;
const CHUNK_LENGTH = FIELDS * 1024;

/**
 * Keeps the stored bindings during a start, until their ends are known. As text or as objects, they
 * would take more memory than the topology that is made of them.
 */
export class BindingRows {
  /** The fields of one row after another. Each chunk is freed as soon as it has been taken. */
  private readonly chunks = new Ring<string[]>();
  private last: string[] = [];
  private used = 0;
  private readonly ids = new Map<string, string>();

  add({ source, destination, key, arguments: args }: BindingRecord): void {
    if (this.used === this.last.length) {
      this.last = new Array(CHUNK_LENGTH);
      this.chunks.push(this.last);
      this.used = 0;
    }
    this.last[this.used++] = this.shared(source);
    this.last[this.used++] = this.shared(destination);
    this.last[this.used++] = key;
    this.last[this.used++] = args;
  }

  *take(): Generator<BindingRecord> {
    this.last.length = this.used;
    this.last = [];
    this.used = 0;
    this.ids.clear();
    while (this.chunks.length > 0) {
      const fields = this.chunks.shift()!;
      for (let at = 0; at < fields.length; at += FIELDS) {
        yield {
          source: fields[at]!,
          destination: fields[at + 1]!,
          key: fields[at + 2]!,
          arguments: fields[at + 3]!,
        };
      }
    }
  }

  private shared(id: string): string {
    const known = this.ids.get(id);
    if (known === undefined) this.ids.set(id, id);
    return known ?? id;
  }
}
