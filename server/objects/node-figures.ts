/** The figures that several kinds of object give for their nodes in `sys.pipeline`. */

import { RECENT_WRITES, type Snapshot } from '../../storage/transactions/snapshot.ts';

/** Rates are averaged over this window. */
export const RATE_WINDOW_MS = 30_000;

/** Rows written a second, by any job or `by` one. Only recent writes are kept, so a busy table's window is shorter. */
export function rateOf({ recent }: Snapshot, tableId: number, by?: number): number {
  const [now, writes] = [Date.now(), recent.get(tableId)?.writes ?? []];
  const [first] = writes;
  const isCut = first !== undefined && writes.length >= RECENT_WRITES && first.time > now - RATE_WINDOW_MS;
  const from = isCut ? first.time : now - RATE_WINDOW_MS;
  const counted = writes.filter((write) => write.time > from && (by === undefined || write.by.includes(by)));
  const rows = counted.reduce((sum, { inserted, deleted }) => sum + Math.max(inserted, deleted), 0);
  return Math.round((rows * 100_000) / Math.max(now - from, 1)) / 100;
}

/** SQL for how long it has been since a time, or 0 if that is NULL. */
export function waitingSince(time: string): string {
  return `coalesce(greatest(now(), ${time}) - ${time}, INTERVAL 0 SECOND)`;
}
