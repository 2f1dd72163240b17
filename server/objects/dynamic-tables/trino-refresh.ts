/** Runs the Trino part of a FULL refresh. Its rows land in temporary tables, which the rest of the refresh reads. */
import { present } from '../../../parser/error.ts';
import { emptyRows } from '../../../parser/printing/printer.ts';
import { describe } from '../../../parser/queries/scratch-database.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { OperatorState } from '../../../planner/incremental/operator.ts';
import type { IncrementalPlan, RefreshPlan } from '../../../planner/incremental/refresh.ts';
import { shapeOf } from '../../../planner/incremental/shapes.ts';
import { remoteParts, wholeQuery } from '../../../planner/trino/statements.ts';
import type { Cluster } from '../../../storage/catalog/objects.ts';
import type { FeedPosition } from '../../../storage/catalog/positions.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import type { TrinoClient } from '../clusters/trino-client.ts';

interface TrinoRefresh {
  readonly cluster: Cluster;
  readonly plan: RefreshPlan;
  readonly incremental?: IncrementalPlan;
  /** By table id, the position to read. */
  readonly sources: Readonly<Record<number, FeedPosition>>;
  readonly asOf: number;
  /** Receives the id of each Trino query, even of one that fails. */
  readonly ids: string[];
}

export async function fetchParts(
  trinoClient: TrinoClient,
  transaction: Transaction,
  { cluster, plan, incremental, sources, asOf, ids }: TrinoRefresh,
): Promise<Map<OperatorState | 'result', string>> {
  const context = trinoClient.translationContext(transaction, asOf);
  const parts = incremental
    ? remoteParts(incremental.root)
    : new Map([['result' as const, await wholeQuery(plan.bound.query, plan.bound.sources, context)]]);
  // All parts are translated first, so that Trino does no work if one is refused.
  const queries = await mapInTurn([...parts], async ([part, wanted]) => ({
    part,
    wanted,
    query: await trinoClient.translate(transaction.catalog, wanted, context),
  }));
  const fetched = new Map<OperatorState | 'result', string>();
  for (const { part, wanted, query } of queries) {
    const types = part === 'result' ? plan.columns : await describe(shapeOf(part.definition));
    const [columns, temp] = [
      wanted.columns.map((name, i) => ({ name, type: present(types[i]).type })),
      transaction.tempName(),
    ];
    await transaction.run(`CREATE TEMP TABLE ${temp} AS ${emptyRows(columns)}`);
    const rows = await trinoClient.open(transaction, cluster, query, ({ id }) => present(sources[id]), { columns });
    try {
      for (let sql = await rows.next(); sql; sql = await rows.next())
        await transaction.run(`INSERT INTO ${temp} ${sql}`);
    } finally {
      ids.push(...[rows.id() ?? []].flat());
      rows.close();
    }
    fetched.set(part, `FROM ${temp}`);
  }
  return fetched;
}
