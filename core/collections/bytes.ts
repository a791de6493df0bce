/** Copies `source[start, end)` to `target[at]`, and returns the offset that follows the copy. */
export function copyBytes(
  source: Buffer,
  start: number,
  end: number,
  target: Buffer,
  at: number,
): number {
  const length = end - start;
  // Below this length a loop beats the view that a bulk copy has to allocate.
  if (length <= 48) {
    for (let index = 0; index < length; index++) target[at + index] = source[start + index]!;
  } else {
    target.set(new Uint8Array(source.buffer, source.byteOffset + start, length), at);
  }
  return at + length;
}
