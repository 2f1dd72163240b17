/** One refresh of one dynamic table, inside a transaction that holds its lock. */
import { present } from '../../parser/error.ts';
import {
  fullRefresh,
  type Incremental,
  incrementalRefresh,
  type RefreshPlan,
  refreshRun,
} from '../../planner/incremental/refresh.ts';
import { isExpired, readWindow } from '../../storage/commit-log.ts';
import type { ChangeWindow } from '../../storage/feed.ts';
import { liveTable } from '../../storage/layout.ts';
import { positionOf } from '../../storage/moment.ts';
import type { DynamicTable, FeedPosition, Stored } from '../../storage/objects.ts';
import { type Run, recordRun } from '../../storage/runs.ts';
import type { Transaction } from '../../storage/transaction.ts';
import { runSteps } from '../run-steps.ts';

export interface RefreshRequest {
  readonly table: DynamicTable;
  readonly plan: RefreshPlan;
  /** The point of each source's feed to bring the table to, and the time that those stand for. */
  readonly target: (source: Stored) => FeedPosition;
  readonly asOf: number;
  readonly run: Pick<Run, 'startedAt' | 'trigger'>;
  /** A reason to refresh in full whatever has changed. */
  readonly force?: string;
}

/** Below this many changed rows an incremental refresh is never slow enough to matter. */
const SMALL_CHANGE = 100_000;

async function largeChange(transaction: Transaction, windows: Iterable<ChangeWindow>): Promise<string | undefined> {
  for (const { table, changed } of windows) {
    if (!changed || changed.inserted + changed.deleted < SMALL_CHANGE) continue;
    const [row] = await transaction.rows(`SELECT count(*) AS n FROM ${liveTable(table)}`);
    if (changed.inserted + changed.deleted > Number(row?.n))
      return `most of ${transaction.catalog.fullName(table)} changed`;
  }
  return undefined;
}

/** Returns what it did. For NO_DATA it has written nothing, not even a line of history. */
export async function refreshTable(
  transaction: Transaction,
  request: RefreshRequest,
): Promise<NonNullable<Run['mode']>> {
  const { table, plan } = request;
  const { catalog } = transaction;
  const position = positionOf(transaction.moment, table.id, 'refresh');
  const sources: Record<number, FeedPosition> = {};
  const windows = new Map<number, ChangeWindow>();
  let expired: Stored | undefined;
  for (const source of plan.sourceIds.map((id) => catalog.stored(id))) {
    const [from, wanted] = [position?.sources[source.id], request.target(source)];
    const to = from && from.version > wanted.version ? from : wanted;
    if (from && isExpired(transaction, source, from)) expired = source;
    sources[source.id] = to;
    windows.set(source.id, await readWindow(transaction, { table: source, from, to }));
  }
  const changedRows = [...windows.values()].reduce(
    (sum, { changed }) => sum + (changed ? changed.inserted + changed.deleted : 0),
    0,
  );
  if (position && changedRows === 0 && !expired && !plan.volatile && !request.force) return 'NO_DATA';

  const incremental: Incremental | undefined =
    table.refreshMode === 'FULL' || typeof plan.incremental === 'string' ? undefined : plan.incremental;
  const whyFull = async (): Promise<string | undefined> => {
    if (typeof plan.incremental === 'string') return `the query uses ${plan.incremental}`;
    if (!position) return 'first refresh';
    if (!incremental) return 'REFRESH_MODE is FULL';
    if (expired) return `the history of ${catalog.fullName(expired)} has expired`;
    if (position.state !== incremental.signature) return 'the plan changed, so its state was built again';
    return table.refreshMode === 'AUTO' ? largeChange(transaction, windows.values()) : undefined;
  };
  const reason = request.force ?? (await whyFull());
  const write = await transaction.newWrite(table.id, 'REFRESH');
  const run = refreshRun(write.id, transaction.tempName, windows);
  const applied = await runSteps(
    transaction,
    reason ? fullRefresh(table, plan, incremental, run) : incrementalRefresh(table, present(incremental), run),
  );
  Object.assign(write, applied);
  transaction.setPosition(table.id, {
    kind: 'refresh',
    sources,
    asOf: request.asOf,
    state: incremental?.signature,
    volatile: plan.volatile || undefined,
  });
  const mode = reason ? 'FULL' : 'INCREMENTAL';
  recordRun(transaction, {
    objectId: table.id,
    ...request.run,
    mode,
    reason: reason ?? `${changedRows} source ${changedRows === 1 ? 'row' : 'rows'} changed`,
    ...applied,
  });
  return mode;
}
