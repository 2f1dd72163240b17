/** Carries a dynamic table over to another query, or to sources whose columns have been widened. */

import { present } from '../../../parser/error.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { planRefresh } from '../../../planner/incremental/refresh.ts';
import { reindex } from '../../../planner/writes/reindex.ts';
import { retypeHistory, retypeResults } from '../../../planner/writes/retype.ts';
import { ADMINISTRATOR, DEFAULT_CLUSTER, lastColumnId, withoutIndexesOn } from '../../../storage/catalog/catalog.ts';
import type { Column, DynamicTable } from '../../../storage/catalog/objects.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import { addColumn } from '../../../storage/layout/layout.ts';
import { currentPosition } from '../../../storage/transactions/commit-log.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { binderFor } from '../../execution/binding.ts';
import { runSteps } from '../../execution/run-steps.ts';
import type { TrinoClient } from '../clusters/trino-client.ts';
import {
  cannotRefit,
  changeReaders,
  checkKeyShapes,
  checkUnused,
  checkWidenedKeys,
  replanned,
} from '../ddl/dependents.ts';
import type { DdlContext } from '../object-type.ts';
import { withColumns } from '../tables/columns.ts';
import { isIndexable } from '../tables/definitions.ts';
import { refreshTable } from './refresh-table.ts';

/** The signature of no plan. */
const OUTDATED = 'outdated';

function withType(column: Column, type: string): Column {
  return column.type === type ? column : { ...column, type, retyped: (column.retyped ?? 0) + 1 };
}

function keptIndexes(old: DynamicTable, columns: readonly Column[]): DynamicTable['indexes'] {
  const lost = old.columns.flatMap(({ id }) => (columns.some((each) => each.id === id && isIndexable(each)) ? [] : id));
  return withoutIndexesOn(old, lost).indexes;
}

/** A replacement's column keeps the id of the old column of that name, so the objects that read it go on working. */
export async function replacing(context: DdlContext, old: DynamicTable, fresh: DynamicTable): Promise<DynamicTable> {
  let next = lastColumnId(old);
  const columns = fresh.columns.map((column): Column => {
    const known = old.columns.find(({ name }) => name === column.name);
    return known ? withType(known, column.type) : { ...column, id: ++next };
  });
  await mapInTurn(
    old.columns.filter((column) => !columns.includes(column)),
    (column) => checkUnused(context, old, column, 'drop or retype'),
  );
  const key = fresh.key.map((id) => present(columns[id - 1]).id);
  // Changes that a stream has yet to deliver need not obey a new key.
  const hasStream = changeReaders(context, old).length > 0;
  const replacement = {
    ...withColumns(
      context,
      { ...fresh, columns: old.columns, droppedColumns: old.droppedColumns, lastColumnId: next },
      columns,
    ),
    key: hasStream && String(key) !== String(old.key) ? [] : key,
    suspended: old.suspended,
    indexes: keptIndexes(old, columns),
  };
  checkKeyShapes(context, old, replacement);
  return replacement;
}

/** Converts the stored rows and their history to the replacement's columns, and returns the resulting table. */
export async function reshaped(
  transaction: Transaction,
  old: DynamicTable,
  table: DynamicTable,
): Promise<DynamicTable> {
  await runSteps(transaction, reindex(old, table));
  for (const column of table.columns)
    if (column.id > lastColumnId(old)) await transaction.run(addColumn(table, column));
  const retypes = old.columns.flatMap((column) => {
    const fresh = table.columns.find(({ id, type }) => id === column.id && type !== column.type);
    return fresh ? { old: column, fresh, isUtc: transaction.timeZone === UTC } : [];
  });
  if (retypes.length === 0) return table;
  const write = await transaction.newWrite(table.id, 'REFRESH');
  write.deleted = await runSteps(transaction, retypeResults(table, retypes, write.id));
  const kept = await mapInTurn(retypes, (retype) => runSteps(transaction, retypeHistory(table, retype)));
  const columns = table.columns.map((column) => kept.find(({ id }) => id === column.id) ?? column);
  transaction.define(table.id, { ...table, columns });
  return { ...table, columns };
}

export function hasSameQuery(old: DynamicTable, table: DynamicTable): boolean {
  const essence = ({ query, columns, timeZone }: DynamicTable): string =>
    JSON.stringify([
      timeZone,
      tokenize(query.text).map(({ kind, value }) => [kind, value]),
      query.bindings.map(({ id }) => id),
      columns.map(({ id, type }) => [id, type]),
    ]);
  // A name that now stands for another column makes it another query.
  const meansTheSame = old.query.bindings.every((binding, i) =>
    binding.columns.every(
      ({ id, name }) => (table.query.bindings[i]?.columns.find((each) => each.name === name)?.id ?? id) === id,
    ),
  );
  return essence(old) === essence(table) && meansTheSame;
}

/**
 * Gives the table the types that its query has now. Its rows keep their values, and its next refresh is FULL. Only if a new
 * type cannot hold them are they computed again here.
 */
export async function refit(context: DdlContext, old: DynamicTable, trinoClient: TrinoClient): Promise<void> {
  const { transaction } = context;
  const { catalog } = transaction;
  const startedAt = Date.now();
  const found = await replanned(catalog, old, async () => {
    const binder = binderFor(catalog, ADMINISTRATOR);
    return binder.declaredColumnsOf(await binder.stored({ ...old, owner: ADMINISTRATOR }));
  });
  const columns = old.columns.map((column, i) => withType(column, found?.[i]?.type ?? column.type));
  const fresh = { ...withColumns(context, old, columns), indexes: keptIndexes(old, columns), modifiedAt: startedAt };
  checkWidenedKeys(context, old, fresh);
  transaction.define(old.id, fresh);
  const table = await reshaped(transaction, old, fresh);
  const position = positionOf(transaction.snapshot, old.id, 'refresh');
  if (position) transaction.setPosition(old.id, { ...position, state: position.state && OUTDATED, volatile: true });
  if (transaction.ownWrites(old.id).length === 0) return;

  const recompute = async (): Promise<unknown> => {
    const binder = binderFor(transaction.catalog, old.owner);
    return refreshTable(transaction, {
      // Trino could not see the sources' uncommitted rows.
      table: catalog.clusterOf(table).trino ? { ...table, cluster: DEFAULT_CLUSTER.name } : table,
      plan: await planRefresh(binder, await binder.stored(table), table.id),
      target: (source) => currentPosition(transaction, source),
      asOf: startedAt,
      run: { startedAt, trigger: 'MANUAL', waitedMs: 0, remoteIds: [] },
      trinoClient,
      force: 'a column of a source was widened',
    });
  };
  if (!(await replanned(catalog, old, () => transaction.inZone(table.timeZone ?? UTC, recompute))))
    throw cannotRefit(catalog, old);
}
