import type { FrameWriter } from './frame-writer.js';
import type { Intake } from './intake.js';

/** Two heartbeats fit in a time-out, and a client may miss two time-outs. */
const SILENT_TICKS = 4;

/** Sends heartbeats and watches for the client's. Returns the function that stops both. */
export function startHeartbeat(
  seconds: number,
  intake: Intake,
  writer: FrameWriter,
  silent: () => void,
): () => void {
  let ticks = 0;
  const timer = setInterval(() => {
    if (!writer.active) writer.heartbeat();
    // While the broker does not read, the client's silence says nothing.
    ticks = intake.active || intake.paused ? 0 : ticks + 1;
    writer.active = intake.active = false;
    if (ticks >= SILENT_TICKS) silent();
  }, seconds * 500);
  return () => clearInterval(timer);
}
