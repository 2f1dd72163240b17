/** RESTORE TABLE: takes away what was added since a version, and brings back what was removed, as the same rows. */

import type { Table } from '../../storage/catalog/objects.ts';
import { type ChangeWindow, IDENTITY, rowsAdded, rowsRemoved } from '../../storage/layout/feed.ts';
import {
  byIdentity,
  columnName,
  columnNames,
  insertImages,
  liveTable,
  retireRows,
  WRITE,
} from '../../storage/layout/layout.ts';
import { stage, written } from '../relations/steps.ts';
import { fittedRows } from './new-rows.ts';
import type { WritePlan } from './plan.ts';

/** Fills in the columns that old images lack. Each takes the row's present value, or its default if the row is gone. */
function completed(table: Table, images: string, defaults: ReadonlyMap<number, string>): string {
  if (defaults.size === 0) return images;
  const values = table.columns.map((column) => {
    const [name, fallback] = [columnName(column), defaults.get(column.id)];
    return fallback ? `CASE WHEN live.${WRITE} IS NULL THEN ${fallback} ELSE live.${name} END` : `old.${name}`;
  });
  return `SELECT ${values.join(', ')}, ${IDENTITY} FROM (${images}) AS old LEFT JOIN ${liveTable(table)} AS live USING (${IDENTITY})`;
}

/** `window` runs from that version to now. `defaults` has, by id, the SQL for each column that its old images lack. */
export function planRestore(table: Table, window: ChangeWindow, defaults: ReadonlyMap<number, string>): WritePlan {
  return {
    table,
    queries: [],
    *steps({ writeId, tempName }) {
      const [added, removed] = [
        rowsAdded(window, IDENTITY.join()),
        rowsRemoved(window, `${columnNames(table.columns)}, ${IDENTITY}`),
      ];
      const images = removed && completed(table, removed, defaults);
      const old = images && (yield* stage(tempName, fittedRows(table, images, ['born', 'ordinal'])));
      const fresh = added && (yield* stage(tempName, added));
      const deleted = fresh ? yield* written(retireRows(table, writeId, byIdentity(`FROM ${fresh.name}`))) : 0;
      const inserted = old ? yield* written(insertImages(table, writeId, `FROM ${old.name}`)) : 0;
      return { rows: inserted + deleted, inserted, deleted };
    },
  };
}
