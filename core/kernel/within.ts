/** Waits for `work`, but rejects if that takes longer than `milliseconds`. */
export async function within<T>(
  milliseconds: number,
  what: string,
  work: () => T | Promise<T>,
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    const reason = `${what} timed out: it did not finish within ${milliseconds / 1000} s`;
    timer = setTimeout(() => reject(new Error(reason)), milliseconds);
  });
  try {
    return await Promise.race([work(), late]);
  } finally {
    clearTimeout(timer);
  }
}
