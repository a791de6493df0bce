import { TimeSlice } from 'warrenmq';

/** This many dispatches in one turn of the event loop run at once, and are not timed. */
const UNTIMED_PER_TURN = 64;

/** Thousands of queues can be woken at once. Their dispatches then share a time slice. */
export class DispatchPacer {
  private readonly slice = new TimeSlice();
  private inThisTurn = 0;

  run(dispatch: () => void): void {
    if (this.inThisTurn++ === 0) setImmediate(this.endTurn);
    if (this.inThisTurn <= UNTIMED_PER_TURN) dispatch();
    else void this.slice.run(dispatch);
  }

  private readonly endTurn = (): void => {
    this.inThisTurn = 0;
  };
}
