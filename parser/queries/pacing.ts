/** Planning awaits mostly promises that are already settled, which never lets the event loop serve anyone else. */
import { setImmediate as nextTurn } from 'node:timers/promises';

const LONGEST_TURN_MS = 20;

/** When planning first ran in this turn of the event loop. */
let turnBegan: number | undefined;

/** Fails if `signal` is aborted. Gives a promise to wait for if planning has held the event loop for long. */
export function paced(signal?: AbortSignal): Promise<void> | undefined {
  signal?.throwIfAborted();
  if (turnBegan !== undefined) return performance.now() - turnBegan > LONGEST_TURN_MS ? nextTurn() : undefined;
  turnBegan = performance.now();
  setImmediate(() => {
    turnBegan = undefined;
  });
  return undefined;
}
