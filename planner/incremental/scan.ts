/** A stored table. Its delta is the change feed's. */
import { rowsAdded, rowsKept, rowsNow, rowsRemoved } from '../../storage/feed.ts';
import { columnName } from '../../storage/layout.ts';
import type { RelOf } from './algebra.ts';
import { type Operator, unchanged } from './operator.ts';

export function renamed(columns: readonly { id: number; name: string }[]): string {
  return columns.map((column) => `${columnName(column)} AS ${column.name}`).join(', ');
}

export function scanOperator({ tableId, columns }: RelOf<'scan'>, name: string): Operator {
  return {
    strategy: `scan ${name}: read its change feed`,
    inputs: [],
    rows: (_, run) => run.current(tableId, columns),
    delta(_, run) {
      const [window, list] = [run.window(tableId), renamed(columns)];
      return {
        now: rowsNow(window, list),
        kept: rowsKept(window, list),
        added: rowsAdded(window, list),
        removed: rowsRemoved(window, list),
      };
    },
  };
}

export function constantOperator({ sql }: RelOf<'constant'>): Operator {
  return { strategy: 'constant rows: never change', inputs: [], rows: () => sql, delta: () => unchanged(sql) };
}
