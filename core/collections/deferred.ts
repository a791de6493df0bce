/** A promise with the functions that settle it, as `Promise.withResolvers` of Node 22 gives. */
export class Deferred<Value = void> {
  resolve!: (value: Value | PromiseLike<Value>) => void;
  reject!: (reason: unknown) => void;
  readonly promise = new Promise<Value>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}
