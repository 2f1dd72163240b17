/**
 * Parsing, planning and encoding share one thread with every connection, and awaiting a settled promise serves nobody
 * else. So long work pauses now and then.
 */

import { setImmediate as nextTurn } from 'node:timers/promises';

const STEPS_BETWEEN_CHECKS = 256;
const LONGEST_TURN_MS = 20;

let steps = 0;
/** When the work was first checked in this turn of the event loop. */
let turnBegan: number | undefined;

/** Counts some small steps of work, and says whether the loop should now call `pause`. */
export function isPauseDue(count = 1): boolean {
  steps += count;
  if (steps < STEPS_BETWEEN_CHECKS) return false;
  steps = 0;
  if (turnBegan !== undefined) return performance.now() - turnBegan > LONGEST_TURN_MS;
  turnBegan = performance.now();
  setImmediate(() => {
    turnBegan = undefined;
  });
  return false;
}

/** Lets the event loop serve others, and then throws if `signal` has aborted. */
export async function pause(signal?: AbortSignal): Promise<void> {
  await nextTurn();
  signal?.throwIfAborted();
}

/** For a step that may itself be long. Throws if `signal` has aborted, and gives a pause if one is due. */
export function paced(signal?: AbortSignal): Promise<void> | undefined {
  signal?.throwIfAborted();
  return isPauseDue(STEPS_BETWEEN_CHECKS) ? pause(signal) : undefined;
}
