/** Runs async tasks one at a time, in the order that they are added. */
export class SerialQueue {
  private last: Promise<unknown> = Promise.resolve();

  /** Resolves once every task added so far has ended. It never rejects. */
  get idle(): Promise<unknown> {
    return this.last;
  }

  /** Settles as the task does. A task that fails does not stop the later ones. */
  run<Result>(task: () => Result | Promise<Result>): Promise<Result> {
    const result = this.last.then(task);
    this.last = result.catch(() => {});
    return result;
  }
}
