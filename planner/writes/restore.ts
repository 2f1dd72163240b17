/** RESTORE TABLE: takes away what was added since a version, and brings back what was removed, as the same rows. */
import { type ChangeWindow, IDENTITY, rowsAdded, rowsRemoved } from '../../storage/feed.ts';
import { byIdentity, columnNames, insertImages, retireRows } from '../../storage/layout.ts';
import type { Table } from '../../storage/objects.ts';
import { stage, written } from '../steps.ts';
import { fittedRows } from './new-rows.ts';
import type { WritePlan } from './plan.ts';

/** `window` runs from that version to now. */
export function planRestore(table: Table, window: ChangeWindow): WritePlan {
  return {
    table,
    queries: [],
    *steps({ writeId, tempName }) {
      const [added, removed] = [
        rowsAdded(window, IDENTITY.join()),
        rowsRemoved(window, `${columnNames(table.columns)}, ${IDENTITY}`),
      ];
      const old = removed && (yield* stage(tempName, fittedRows(table, removed, ['born', 'ordinal'])));
      const fresh = added && (yield* stage(tempName, added));
      const deleted = fresh ? yield* written(retireRows(table, writeId, byIdentity(`FROM ${fresh.name}`))) : 0;
      const inserted = old ? yield* written(insertImages(table, writeId, `FROM ${old.name}`)) : 0;
      return { rows: inserted + deleted, inserted, deleted };
    },
  };
}
