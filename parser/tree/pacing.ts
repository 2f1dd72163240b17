/** Long loops of parsing, planning and encoding share one thread with every connection, so they pause now and then. */

import { setImmediate } from 'node:timers/promises';

const STEPS_BETWEEN_CHECKS = 256;
const TURN_MS = 20;

let steps = 0;
let pausedAt = 0;

/** Counts some small steps of work, and says whether the loop should now call `pause`. */
export function isPauseDue(count = 1): boolean {
  steps += count;
  if (steps < STEPS_BETWEEN_CHECKS) return false;
  steps = 0;
  return performance.now() - pausedAt > TURN_MS;
}

/** Lets the event loop serve others, and then throws if `signal` has aborted. */
export async function pause(signal?: AbortSignal): Promise<void> {
  await setImmediate();
  pausedAt = performance.now();
  signal?.throwIfAborted();
}
