/**
 * A small query spends most of its time passing between threads: to begin, prepare, start, fetch twice and end. One
 * that gave few rows last time is instead run in a single call, as a transaction of the engine's own.
 */

import { failedWith } from '../../parser/error.ts';
import { prunedFirst } from '../../parser/printing/rare-branches.ts';
import { number } from '../../parser/tree/build.ts';
import type { Query } from '../../parser/tree/query.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import type { ResultStream } from '../../storage/engine/engine.ts';
import type { Store } from '../../storage/transactions/store.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import { printerFor } from '../execution/scans/scans.ts';

const FEW_ROWS = 1000;
const QUICK_MS = 50;

/** The queries that were small last time. All clients that send the same text share one parsed query. */
const small = new WeakSet<Query>();

/** Notes whether a query turns out to be small. */
export function notingIfSmall(query: Query, rows: ResultStream, startedAt: number): ResultStream {
  let count = 0;
  return {
    ...rows,
    async next() {
      const chunk = await rows.next();
      count += chunk?.rowCount ?? 0;
      if (!chunk && count < FEW_ROWS && Date.now() - startedAt < QUICK_MS) small.add(query);
      return chunk;
    },
  };
}

/** Runs a small query in one call. Undefined if it needs the ordinary path. `transaction` is never begun. */
export async function quickRead(
  store: Store,
  transaction: Transaction,
  written: Query,
  bind: () => Binder,
): Promise<ResultStream | undefined> {
  // A sorted query with a limit may need two statements that see the same rows.
  const isBounded =
    written.limit?.kind === 'literal' && Number(written.limit.text) < FEW_ROWS && !written.limitIsPercent;
  if (!small.has(written) || (written.limit && (!isBounded || written.orderBy?.length))) return undefined;
  const binder = bind();
  const query = await binder.result(written);
  const { sources, context } = binder;
  if (sources.some((source) => source.kind !== 'table' || source.since)) return undefined;
  // The limit keeps a result that has grown out of memory.
  const sql = (await printerFor(transaction, sources))({ ...query, limit: query.limit ?? number(FEW_ROWS) }, true);
  const rows = await prunedFirst((prune) => transaction.hold(prune(sql))).catch((error: unknown) => {
    // The ordinary path tries again after a change of the catalog, and computes products in 128 bits after an overflow.
    if (store.isLatest(context.catalog) && !failedWith(error, 'numeric_value_out_of_range')) throw error;
  });
  if (rows && rows.rowCount < FEW_ROWS && store.isLatest(context.catalog)) return rows;
  rows?.close();
  small.delete(written);
  return undefined;
}
