/** Adding, dropping, renaming and retyping columns. None of it changes a row as the change feed sees it. */
import { present, SqlError, unsupported } from '../../parser/error.ts';
import { printExpr } from '../../parser/printer.ts';
import type { ColumnChange } from '../../parser/statement.ts';
import { maxLength } from '../../parser/types.ts';
import { usesColumn } from '../../planner/column-use.ts';
import { assigned, checkDistinct, fitted, namedColumns } from '../../planner/columns.ts';
import { CHANGE_COLUMNS } from '../../planner/streams.ts';
import { type Catalog, lastColumnId } from '../../storage/catalog.ts';
import { addColumn, releaseColumn, retypeColumn } from '../../storage/layout.ts';
import type { CatalogObject, Column, Stored, Table } from '../../storage/objects.ts';
import { inUserTerms } from '../constraint-errors.ts';
import type { Call } from './call.ts';
import { stillNeeded } from './create.ts';
import { definedColumn, definitionBinder } from './tables.ts';

/** Refuses to take a column away from a view, dynamic table or pipe that uses it, directly or through a stream. */
export async function checkUnused(catalog: Catalog, table: Stored, column: Column, verb: string): Promise<void> {
  const users: CatalogObject[] = [];
  for (const source of [table, ...catalog.dependents(table.id).filter((object) => object.kind === 'stream')]) {
    for (const object of catalog.dependents(source.id)) {
      const load = object.kind === 'pipe' ? object.load : undefined;
      const query = 'query' in object ? object.query : load?.transform?.query;
      // A pipe converts to whatever type a column has, so retyping one is a way to mend its rejects.
      const fills = verb === 'drop' && load?.tableId === table.id && load.fills.some(({ id }) => id === column.id);
      if (fills || (query && (await usesColumn(query, source.id, column.id)))) users.push(object);
    }
  }
  if (users.length > 0)
    throw stillNeeded(
      catalog,
      `${verb} column "${column.name}" of ${catalog.fullName(table)}`,
      users,
      'Replace or drop those first.',
    );
}

/** A table with new columns. Their names must differ, from one another and from those of any stream on it. */
export function withColumns<T extends Stored>(catalog: Catalog, table: T, columns: readonly Column[]): T {
  const hasStream = catalog.dependents(table.id).some((object) => object.kind === 'stream');
  checkDistinct([...(hasStream ? CHANGE_COLUMNS : []), ...columns]);
  if (columns.length === 0) throw unsupported('a table with no columns');
  return { ...table, columns, lastColumnId: Math.max(lastColumnId(table), ...columns.map(({ id }) => id)) };
}

async function added(call: Call, table: Table, change: Extract<ColumnChange, { kind: 'add column' }>): Promise<Table> {
  const { transaction } = call;
  const binder = definitionBinder(call, transaction.catalog);
  const column = await definedColumn(binder, change.column, lastColumnId(table) + 1);
  const changed = withColumns(transaction.catalog, table, [...table.columns, column]);
  const fill =
    column.default === undefined ? undefined : fitted(column, printExpr(await binder.expr(await assigned(column))));
  await transaction.run(addColumn(table, column, fill)).catch((error: unknown) => {
    throw inUserTerms(error, transaction.catalog.with(new Map([[table.id, changed]])));
  });
  return changed;
}

export async function alteredColumns(call: Call, table: Stored, change: ColumnChange): Promise<Stored> {
  const { transaction } = call;
  const { catalog } = transaction;
  const exists = table.columns.some(({ name }) => name === change.column.name);
  if ('lenient' in change && change.lenient && exists === (change.kind === 'add column')) {
    call.notice(`column "${change.column.name}" ${exists ? 'already exists' : 'does not exist'}, skipping`);
    return table;
  }
  const named = (): Column => present(namedColumns(table, [change.column])[0]);
  const edited = (fields: Partial<Column>): Stored =>
    withColumns(
      catalog,
      table,
      table.columns.map((each) => (each === named() ? { ...each, ...fields } : each)),
    );
  if (change.kind === 'rename column') return edited({ name: change.name });
  if (change.kind === 'comment column') return edited({ comment: change.comment });
  if (table.kind === 'dynamic table') {
    throw new SqlError('wrong_object_type', `the columns of ${catalog.fullName(table)} come from its query`, {
      hint: 'Use CREATE OR REPLACE DYNAMIC TABLE.',
    });
  }
  if (change.kind === 'add column') return added(call, table, change);
  const column = named();
  if (table.key.includes(column.id))
    throw unsupported('dropping or retyping a column of the primary key', { at: change.column.at });
  await checkUnused(catalog, table, column, change.kind === 'drop column' ? 'drop' : 'retype');
  if (change.kind === 'drop column') {
    if (column.notNull) await transaction.run(releaseColumn(table, column));
    return withColumns(
      catalog,
      table,
      table.columns.filter((each) => each !== column),
    );
  }
  const retyped = { ...column, type: change.type };
  const plainType = maxLength(change.type) === undefined ? change.type : 'VARCHAR';
  await transaction.run(retypeColumn(table, retyped, (value) => fitted(retyped, `CAST(${value} AS ${plainType})`)));
  return edited(retyped);
}
