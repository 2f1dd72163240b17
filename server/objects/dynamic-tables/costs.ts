/**
 * AUTO's choice between the two modes, from the size of the change and the times that this table has taken. Each
 * estimate errs on the hopeful side, so that a mode which might be the quicker is tried, and so measured.
 */
import type { RefreshCosts } from '../../../storage/catalog/positions.ts';

/** Below this many rows, fixed costs swamp any measurement. */
export const FEW_ROWS = 50_000;
/** An incremental refresh of few rows stays incremental if it takes less than this. */
const QUICK_MS = 100;
/** The assumed share that the query alone takes of a refresh that also builds state tables. */
const PLAIN_SHARE = 0.33;
/** The assumed time of a later refresh, as a share of the first one's, which meets cold caches. */
const WARM_SHARE = 0.5;
/** After this many FULL refreshes in a row, what incremental ones took is forgotten. */
const RETRY_AFTER = 50;
/** The light plan is given up when small changes take this long, on sources large enough for that to be why. */
const LIGHT_LIMIT = { leastMs: 60, mostMs: 150, shareOfFull: 0.15, sourceRows: 400_000 };

/** The estimated time of a FULL refresh. Undefined if the last was on a much smaller table, so mostly fixed cost. */
function fullTime(costs: RefreshCosts, sourceRows: number): number | undefined {
  if (costs.sourceRows < Math.max(FEW_ROWS, sourceRows / 10)) return undefined;
  return (costs.full * (costs.plain ? 1 : PLAIN_SHARE) * sourceRows) / costs.sourceRows;
}

/** The lesser of the estimates from the last two refreshes, as one may have been slowed by the machine. */
function incrementalTime({ recent = [] }: RefreshCosts, changedRows: number): number | undefined {
  const estimates = recent.map(({ rows, took }) => {
    const growth = (changedRows + FEW_ROWS) / (rows + FEW_ROWS);
    return took * Math.min(growth, Math.sqrt(growth));
  });
  return estimates.length > 1 ? Math.min(...estimates) : undefined;
}

/** Why a FULL refresh should be quicker, if it should. The sources' rows are counted only if that matters. */
export async function whyFullIsQuicker(
  costs: RefreshCosts | undefined,
  changedRows: number,
  countSources: () => Promise<number>,
): Promise<string | undefined> {
  const incremental = costs && incrementalTime(costs, changedRows);
  if (!costs || (changedRows < FEW_ROWS && (incremental ?? 0) < QUICK_MS)) return undefined;
  const sourceRows = await countSources();
  const full = fullTime(costs, sourceRows);
  if (changedRows >= Math.max(FEW_ROWS, sourceRows) && !costs.recent?.some(({ rows }) => rows * 2 > changedRows))
    return `${changedRows} source rows changed, beside ${sourceRows} in all, so recomputing is quicker`;
  return full !== undefined && incremental !== undefined && incremental > full * 1.1
    ? `recomputing takes about ${Math.round(full)} ms, and applying ${changedRows} changed rows about ${Math.round(incremental)} ms`
    : undefined;
}

export function afterFull(
  costs: RefreshCosts | undefined,
  took: number,
  sourceRows: number,
  plain: boolean,
): RefreshCosts {
  const fullSince = (costs?.fullSince ?? 0) + 1;
  const stillHolds = costs?.plain && !plain && costs.sourceRows * 2 > sourceRows;
  return {
    ...(stillHolds ? costs : { ...costs, full: Math.round(costs ? took : took * WARM_SHARE), sourceRows, plain }),
    ...(fullSince < RETRY_AFTER ? { fullSince } : { fullSince: undefined, recent: undefined }),
  };
}

export function afterIncremental(costs: RefreshCosts, took: number, rows: number): RefreshCosts {
  return {
    ...costs,
    fullSince: undefined,
    recent: [...(costs.recent ?? []).slice(-1), { rows, took: Math.round(took) }],
  };
}

/** Runs after a refresh under the light plan, and gives that plan up if it has been slow twice in a row. */
export async function afterLight(costs: RefreshCosts, countSources: () => Promise<number>): Promise<RefreshCosts> {
  const { recent = [] } = costs;
  const least =
    recent.length > 1 && recent.every(({ rows }) => rows < FEW_ROWS) ? Math.min(...recent.map(({ took }) => took)) : 0;
  if (least < LIGHT_LIMIT.leastMs) return costs;
  const sourceRows = await countSources();
  const limit = Math.min(LIGHT_LIMIT.mostMs, (fullTime(costs, sourceRows) ?? Infinity) * LIGHT_LIMIT.shareOfFull);
  return sourceRows >= LIGHT_LIMIT.sourceRows && least > limit
    ? { ...costs, recent: undefined, outgrewLight: true }
    : costs;
}
