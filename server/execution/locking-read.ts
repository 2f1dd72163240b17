/** Runs SELECT ... FOR UPDATE and FOR SHARE. The whole result is held, so that no row is sent before all are locked. */

import { SqlError } from '../../parser/error.ts';
import { call, cast, number } from '../../parser/tree/build.ts';
import type { LockingClause } from '../../parser/tree/clauses.ts';
import type { Query } from '../../parser/tree/query.ts';
import { planLockingRead } from '../../planner/writes/locking-read.ts';
import type { Table } from '../../storage/catalog/objects.ts';
import { allChunks } from '../../storage/transactions/redo-log.ts';
import { lockedRows, lockReadRows } from '../../storage/transactions/row-locks.ts';
import type { Completion, StatementContext } from './context.ts';
import { printerFor } from './scans/scans.ts';

const MOST_ROWS = 50_000;

export async function lockingRead(
  { transaction, binder: bind }: StatementContext,
  written: Query,
  clause: LockingClause,
): Promise<Completion> {
  const skipped = ({ id }: Table): string[] =>
    clause.wait === 'skip locked' ? lockedRows(transaction, id, clause.mode) : [];
  const { query, tables, sources } = await transaction.prepare(async (catalog) => {
    const binder = bind(catalog);
    const plan = await planLockingRead(binder, written, clause, skipped);
    return { ...plan, sources: binder.sources, locks: plan.tables.map(({ id }) => ({ id, mode: 'shared' }) as const) };
  });
  const print = await printerFor(transaction, sources, [query]);
  const most = number(MOST_ROWS + 1);
  const result = await transaction.hold(
    print({ ...query, limit: query.limit ? call('least', cast(query.limit, 'BIGINT'), most) : most }),
  );
  try {
    if (result.rowCount > MOST_ROWS)
      throw new SqlError('program_limit_exceeded', `a query can lock at most ${MOST_ROWS} rows`, {
        at: clause.at,
        hint: 'Lock a row that stands for them all, or take an advisory lock.',
      });
    const [chunks, width] = [await allChunks(result), result.columns.length - tables.length];
    for (const [i, table] of tables.entries()) {
      // The name is empty where an outer join found no row.
      const names = new Set(chunks.flatMap((chunk) => chunk.getColumnValues(width + i)).filter(Boolean));
      await lockReadRows(transaction, table, [...names].map(String), clause);
    }
    const returned = { columns: result.columns.slice(0, width), next: async () => chunks.shift(), close: result.close };
    return { tag: `SELECT ${result.rowCount}`, returned };
  } catch (error) {
    result.close();
    throw error;
  }
}
