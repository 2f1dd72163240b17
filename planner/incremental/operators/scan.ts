/** A stored table. Its delta is the change feed's. */
import { rowsAdded, rowsKept, rowsNow, rowsRemoved } from '../../../storage/layout/feed.ts';
import { columnName } from '../../../storage/layout/layout.ts';
import type { RelOf } from '../algebra.ts';
import type { DeltaOperator } from '../operator.ts';

export function scanOperator({ tableId, columns }: RelOf<'scan'>, name: string): DeltaOperator {
  const list = columns.map((column) => `${columnName(column)} AS ${column.name}`).join(', ');
  return {
    strategy: `scan ${name}: read its change feed`,
    inputs: [],
    changesByItself: true,
    rows: (_, run) => rowsNow(run.window(tableId), list),
    delta(_, run) {
      const window = run.window(tableId);
      return {
        now: rowsNow(window, list),
        kept: rowsKept(window, list),
        added: rowsAdded(window, list),
        removed: rowsRemoved(window, list),
      };
    },
  };
}
