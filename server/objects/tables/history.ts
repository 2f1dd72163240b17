/** RESTORE TABLE and `table_history`. */

import { printExpr } from '../../../parser/printing/printer.ts';
import { quoteText } from '../../../parser/quote.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { bindPoint } from '../../../planner/binder/history.ts';
import { resolveTarget } from '../../../planner/catalog/names.ts';
import { assigned } from '../../../planner/writes/columns.ts';
import { planRestore } from '../../../planner/writes/restore.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import { liveTable, META } from '../../../storage/layout/layout.ts';
import { absentAt, requireWholeRows } from '../../../storage/layout/past-values.ts';
import { currentPosition, readWindow } from '../../../storage/transactions/commit-log.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { versionOf } from '../../execution/scans/past.ts';
import { printerFor } from '../../execution/scans/scans.ts';
import { runWrite } from '../../execution/write.ts';
import type { StatementOf } from '../object-type.ts';
import { type SystemView, storedView } from '../system-view.ts';

/** RESTORE is an ordinary write: streams see it, and it can itself be undone. */
export async function restore(
  { transaction, names, binder: bind }: StatementContext,
  statement: StatementOf<'restore'>,
): Promise<Completion> {
  const { table } = await transaction.prepare((catalog) => {
    const table = resolveTarget(names(catalog), statement.table, 'SELECT', 'INSERT', 'DELETE');
    return { table, locks: [{ id: table.id, mode: 'exclusive' }] };
  });
  const binder = bind(transaction.catalog);
  const point = await bindPoint(binder, statement.asOf, binder.context.access.readsSince(table));
  const version = await versionOf(transaction, table, point, await printerFor(transaction, binder.sources));
  requireWholeRows(table, version);
  const window = await readWindow(transaction, { table, from: { version }, to: currentPosition(transaction, table) });
  const defaults = await mapInTurn(
    absentAt(table, version),
    async (column) => [column.id, printExpr(await binder.expr(await assigned(column)))] as const,
  );
  await runWrite(transaction, planRestore(table, window, new Map(defaults)), [], 'RESTORE');
  return { tag: 'RESTORE TABLE' };
}

/** A row for each write that is still in the log, newest first. */
export function historyOf(table: Pick<StoredTable, 'id' | 'owner'>): SystemView {
  return storedView(
    {
      version: 'BIGINT',
      time: 'TIMESTAMPTZ',
      total_rows: ['BIGINT', "CASE WHEN operation = 'CREATE' THEN 0 ELSE total END"],
      total_bytes: ['BIGINT', 'NULL'],
      user: ['VARCHAR', `coalesce(user_name, ${quoteText(table.owner)})`],
      operation: ['VARCHAR', "CASE operation WHEN 'INSERT' THEN 'INSERT_INTO' ELSE operation END"],
      job_id: ['VARCHAR', 'write_id'],
      rows_inserted: ['BIGINT', 'inserted'],
      rows_deleted: ['BIGINT', 'deleted'],
    },
    ({ writes }) => {
      const pending = writes.reduce(
        (sum, { tableId, inserted, deleted }) => sum + (tableId === table.id ? inserted - deleted : 0),
        0,
      );
      const order = 'ORDER BY version DESC, write_id DESC NULLS LAST';
      const later = `coalesce(sum(inserted - deleted) OVER (${order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0)`;
      return `(SELECT *, (SELECT count(*) FROM ${liveTable(table)}) - (${pending}) - ${later} AS total FROM ${META.commits} WHERE table_id = ${table.id}) ${order}`;
    },
  );
}
