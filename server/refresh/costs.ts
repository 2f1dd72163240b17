/** AUTO's choice between the two modes, from the size of the change and the times that this table has taken. */
import type { Costs } from '../../storage/objects.ts';

/** Below this many changed rows, fixed costs swamp any measurement, and incremental is never much the slower. */
export const SMALL_CHANGE = 50_000;
/** Until measured: the query alone takes this share of a refresh that also builds state. */
const PLAIN_SHARE = 0.5;
/** Until measured: a changed row costs this many times what an unchanged one costs a FULL refresh. */
const ROW_PENALTY = 3;

/** The light plan is given up when a small change takes this long, on sources large enough for that to be why. */
export const LIGHT_LIMIT = { milliseconds: 150, sourceRows: 1_000_000 };

function plainTime({ full, plain }: Costs): number {
  return plain ? full : full * PLAIN_SHARE;
}

/** Why a FULL refresh should be quicker, if it should. `sourceRows` is how many rows the sources hold now. */
export function whyFullIsQuicker(
  costs: Costs | undefined,
  changedRows: number,
  sourceRows: number,
): string | undefined {
  if (!costs) return undefined;
  // Times taken on a much smaller table were mostly fixed cost, and say nothing of this one.
  const isStale = costs.sourceRows < Math.max(SMALL_CHANGE, sourceRows / 10);
  const fullPerRow = plainTime(costs) / Math.max(1, costs.sourceRows);
  const penalty = isStale || costs.perRow === undefined ? ROW_PENALTY : costs.perRow / fullPerRow;
  return changedRows * penalty > sourceRows
    ? `${changedRows} source rows changed, beside ${sourceRows} in all, so recomputing is quicker`
    : undefined;
}

export function afterFull(costs: Costs | undefined, took: number, sourceRows: number, plain: boolean): Costs {
  const stillHolds = costs?.plain && !plain && costs.sourceRows * 2 > sourceRows;
  return stillHolds ? costs : { ...costs, full: Math.round(took), sourceRows, plain };
}

export function afterIncremental(costs: Costs | undefined, took: number, changedRows: number): Costs | undefined {
  return costs && changedRows >= SMALL_CHANGE ? { ...costs, perRow: took / changedRows } : costs;
}
