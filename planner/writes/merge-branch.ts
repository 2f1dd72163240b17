/**
 * Applies to a table what its fork has changed since they last agreed. A row that the fork changed must be in the
 * table as the fork found it, and a key that it added must be free. Otherwise both sides changed it.
 */
import { SqlError } from '../../parser/error.ts';
import { displayName } from '../../parser/quote.ts';
import { columnById, uniqueKeys } from '../../storage/catalog/catalog.ts';
import type { Column, Table } from '../../storage/catalog/objects.ts';
import { type ChangeWindow, IDENTITY, rowsAdded, rowsRemoved } from '../../storage/layout/feed.ts';
import {
  byIdentity,
  columnName,
  columnNames,
  imageColumns,
  insertImages,
  insertRows,
  liveTable,
  retireRows,
} from '../../storage/layout/layout.ts';
import { sameRows } from '../expressions/equality.ts';
import { type Steps, stage, written } from '../relations/steps.ts';
import type { WritePlan } from './plan.ts';

const LONGEST_SHOWN = 80;

function* refuseAny(rows: string, named: readonly Column[], what: string, subject: string): Steps<void> {
  const texts = named.map(
    (column) => `left(coalesce(CAST(${columnName(column)} AS VARCHAR), 'null'), ${LONGEST_SHOWN})`,
  );
  const [found] =
    yield `SELECT concat_ws(', ', ${texts}) AS shown, count(*) OVER () AS n FROM (${rows}) ORDER BY 1 LIMIT 1`;
  if (!found) return;
  const names = named.map(({ name }) => displayName(name)).join(', ');
  throw new SqlError(
    'integrity_constraint_violation',
    `cannot merge ${subject}: both sides changed the ${what} (${names})=(${found.shown})`,
    {
      detail: Number(found.n) > 1 ? `${found.n} ${what}s of this table conflict.` : undefined,
      hint: 'Nothing was merged. Undo the change on one side, or start a new branch.',
    },
  );
}

/**
 * Plans two writes. The first applies the changes to the table, where new rows take a new identity, so that streams see
 * inserts. The second gives them that identity in the fork, for later merges. `subject` names the fork in errors.
 */
export function planBranchMerge(
  table: Table,
  fork: Table,
  window: ChangeWindow,
  subject: string,
): [WritePlan, WritePlan] {
  const [values, live] = [columnNames(table.columns), liveTable(table)];
  const none = `SELECT ${imageColumns(table)} FROM ${live} LIMIT 0`;
  const typed = table.columns.map((column) => ({ name: columnName(column), type: column.type }));
  let fromFork: { rows: string; count: number; writeId: number } | undefined;
  const intoTable: WritePlan = {
    table,
    queries: [],
    *steps({ writeId, tempName }) {
      const removed = yield* stage(tempName, rowsRemoved(window, imageColumns(table)) ?? none);
      const added = yield* stage(tempName, rowsAdded(window, imageColumns(table)) ?? none);
      const isSame = [...IDENTITY.map((name) => `old.${name} = main.${name}`), sameRows(typed, 'old', 'main')].join(
        ' AND ',
      );
      const shown = table.key.length > 0 ? table.key.map((id) => columnById(table, id)) : table.columns;
      if (removed.rows > 0)
        yield* refuseAny(`FROM ${removed.name} old ANTI JOIN ${live} main ON ${isSame}`, shown, 'row', subject);
      const deleted =
        removed.rows &&
        (yield* written(retireRows(table, writeId, byIdentity(`SELECT ${IDENTITY} FROM ${removed.name}`))));
      for (const { columnIds } of uniqueKeys(table)) {
        const key = columnIds.map((id) => columnById(table, id));
        yield* refuseAny(`FROM ${added.name} SEMI JOIN ${live} USING (${columnNames(key)})`, key, 'key', subject);
      }
      const paired = (join: string): string => `FROM ${added.name} ${join} JOIN ${removed.name} USING (${IDENTITY})`;
      const fresh = yield* stage(tempName, `SELECT *, row_number() OVER () AS place ${paired('ANTI')}`);
      yield insertImages(table, writeId, `SELECT ${values}, ${IDENTITY} ${paired('SEMI')}`);
      yield insertRows(table, writeId, `FROM ${fresh.name}`, 'place');
      fromFork = { rows: fresh.name, count: fresh.rows, writeId };
      return { rows: deleted + fresh.rows, inserted: added.rows, deleted };
    },
  };
  const intoFork: WritePlan = {
    table: fork,
    queries: [],
    *steps({ writeId }) {
      const count = fromFork?.count ?? 0;
      if (fromFork && count > 0) {
        yield retireRows(fork, writeId, byIdentity(`SELECT ${IDENTITY} FROM ${fromFork.rows}`));
        yield insertImages(fork, writeId, `SELECT ${values}, ${fromFork.writeId}, place FROM ${fromFork.rows}`);
      }
      return { rows: count, inserted: count, deleted: count };
    },
  };
  return [intoTable, intoFork];
}
