/** Adding, dropping, renaming and retyping columns. */

import { messageOf, present, SqlError, unsupported } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import { functionTraits } from '../../../parser/queries/scratch-database.ts';
import { isInteger } from '../../../parser/syntax/types.ts';
import { column as columnRef, select } from '../../../parser/tree/build.ts';
import type { Alteration, ColumnChange } from '../../../parser/tree/ddl.ts';
import { fileLayout } from '../../../planner/iceberg/schema.ts';
import { findVolatile } from '../../../planner/incremental/lowering/lower.ts';
import { CHANGE_COLUMNS } from '../../../planner/relations/streams.ts';
import { assigned, checkDistinct, fitted, namedColumns } from '../../../planner/writes/columns.ts';
import { reindex } from '../../../planner/writes/reindex.ts';
import { type Retype, retypeHistory, retypeRows } from '../../../planner/writes/retype.ts';
import { indexesOf, keyConstraints, lastColumnId, withoutIndexesOn } from '../../../storage/catalog/catalog.ts';
import type { Column, StoredTable, Table } from '../../../storage/catalog/objects.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import { addColumn, rebuildLive, setNotNull } from '../../../storage/layout/layout.ts';
import { inUserTerms } from '../../execution/constraint-errors.ts';
import { runSteps } from '../../execution/run-steps.ts';
import { changeReaders, checkKeyShapes, checkKeyUnused, checkUnused, checkWidenedKeys } from '../ddl/dependents.ts';
import { definitionBinder, rowExpression } from '../ddl/stored-expressions.ts';
import type { DdlContext } from '../object-type.ts';
import { addConstraint, dropConstraint, reshape, validate } from './constraints.ts';
import { checkDefault, checkIndexable, definedColumn, isIndexable, recompileChecks, restarted } from './definitions.ts';

/** A table with new columns. Their names must differ, from one another and from those of any stream on it. */
export function withColumns<T extends StoredTable>(context: DdlContext, table: T, columns: readonly Column[]): T {
  const hasStream = changeReaders(context, table).length > 0;
  checkDistinct([...(hasStream ? CHANGE_COLUMNS : []), ...columns]);
  if (columns.length === 0) throw unsupported('a table with no columns');
  if (table.iceberg) fileLayout({ ...table, columns });
  const gone = table.columns.flatMap(({ id, name }) => (columns.some((each) => each.id === id) ? [] : { name }));
  const earlier = table.droppedColumns?.filter(({ name }) => !gone.some((each) => each.name === name));
  return {
    ...table,
    columns,
    lastColumnId: Math.max(lastColumnId(table), ...columns.map(({ id }) => id)),
    droppedColumns: gone.length > 0 ? [...(earlier ?? []), ...gone] : earlier,
  };
}

function replaced({ columns }: StoredTable, column: Column): Column[] {
  return columns.map((each) => (each.id === column.id ? column : each));
}

/** Gives a column new values. The rows that this changes are a write like any other. */
async function rewrite({ transaction }: DdlContext, changed: Table, retype: Retype, value: string): Promise<void> {
  transaction.requireCurrent(changed.id);
  const write = await transaction.newWrite(changed.id, 'ALTER');
  const rows = await runSteps(transaction, retypeRows(changed, retype, value, write.id)).catch((error: unknown) => {
    throw inUserTerms(error, transaction.catalog.with(new Map([[changed.id, changed]])), changed);
  });
  Object.assign(write, { inserted: rows, deleted: rows });
}

/** Marks the NOT NULL columns of an altered table that were nullable, absent or of another type before. */
export function withPastNulls(before: Table, after: Table): Table {
  const columns = after.columns.map((column) => {
    const old = before.columns.find(({ id }) => id === column.id);
    const heldBefore = old?.notNull && old.retyped === column.retyped;
    return column.notNull && !heldBefore ? { ...column, hasPastNulls: true } : column;
  });
  return { ...after, columns };
}

async function added(
  context: DdlContext,
  table: Table,
  change: Extract<ColumnChange, { kind: 'add column' }>,
): Promise<Table> {
  const { transaction } = context;
  const column = await definedColumn(context, transaction.catalog, change.column, lastColumnId(table) + 1);
  if (column.numbering)
    throw unsupported('adding a serial or identity column', {
      at: change.column.at,
      hint: 'Create a table that has it, and INSERT the rows.',
    });
  let changed = withColumns(context, table, [...table.columns, column]);
  const binder = definitionBinder(context, transaction.catalog);
  const value = await binder.expr(await assigned(column));
  const fill = column.default === undefined ? undefined : fitted(column, printExpr(value));
  // A reader can repeat a constant default on its own copy of the rows. Any other value must be sent to it.
  if (fill && findVolatile(select([value]), await functionTraits(), true)) {
    await reshape(context, changed, addColumn(table, { ...column, notNull: false }));
    await rewrite(context, changed, { old: column, fresh: column, isUtc: true }, fill);
    changed = { ...changed, columns: replaced(changed, { ...column, absent: {} }) };
  } else await reshape(context, changed, addColumn(table, column, fill));
  for (const constraint of change.constraints) changed = await addConstraint(context, changed, constraint);
  return changed;
}

/** As in Postgres, the keys, checks and indexes that use the column go with it. */
async function dropped(context: DdlContext, table: Table, column: Column, cascade: boolean): Promise<Table> {
  await checkUnused(context, table, column, 'drop').catch((error: unknown) => {
    throw cascade
      ? unsupported('DROP COLUMN ... CASCADE of a column that is in use', { detail: messageOf(error) })
      : error;
  });
  let changed = withoutIndexesOn(table, [column.id]);
  if (indexesOf(changed).length < indexesOf(table).length) context.transaction.requireCurrent(table.id);
  await runSteps(context.transaction, reindex(table, changed));
  for (const { name, columnIds } of [...keyConstraints(table), ...(table.checks ?? [])])
    if (columnIds.includes(column.id)) changed = await dropConstraint(context, changed, name);
  if (column.notNull) await context.transaction.run(setNotNull(changed, column, false));
  return withColumns(
    context,
    changed,
    changed.columns.filter(({ id }) => id !== column.id),
  );
}

async function retyped(
  context: DdlContext,
  table: Table,
  column: Column,
  { type, rounds, using, column: { at } }: Extract<ColumnChange, { kind: 'retype column' }>,
): Promise<Table> {
  const { catalog } = context.transaction;
  // To Iceberg, a retype is one column dropped and another added.
  if (table.iceberg) fileLayout({ ...table, columns: table.columns.filter((each) => each !== column) });
  if (column.numbering && !isInteger(type))
    throw new SqlError('invalid_parameter_value', 'a serial or identity column must keep an integer type', { at });
  const binder = definitionBinder(context, catalog);
  const fresh = { ...column, type, inferred: undefined, rounds, retyped: (column.retyped ?? 0) + 1 };
  const value = await assigned({ ...fresh, numbering: undefined }, using ?? columnRef(column.name));
  const { sql } = await rowExpression(binder, table, value, 'USING');
  if (indexesOf(table).some(({ columnIds }) => columnIds.includes(column.id))) checkIndexable(fresh, 'an index', at);
  const indexed = isIndexable(fresh) ? table : withoutIndexesOn(table, [column.id]);
  const shaped = withColumns(context, indexed, replaced(table, fresh));
  await checkDefault(binder, fresh, at);
  const checks = await recompileChecks(binder, shaped);
  const retype = { old: column, fresh, isUtc: context.transaction.timeZone === UTC };
  await rewrite(context, shaped, retype, fitted(fresh, sql));
  const kept = await runSteps(context.transaction, retypeHistory(shaped, retype));
  const changed = { ...shaped, columns: replaced(table, kept), checks };
  for (const check of changed.checks) if (check.columnIds.includes(column.id)) await validate(context, changed, check);
  return changed;
}

/** Widens a column that other objects may read. The caller must refit those that `dependentsToRefit` gives. */
export async function widened(
  context: DdlContext,
  table: Table,
  change: Extract<ColumnChange, { kind: 'retype column' }>,
): Promise<Table> {
  const changed = await retyped(context, table, present(namedColumns(table, [change.column])[0]), change);
  checkWidenedKeys(context, table, changed);
  return changed;
}

export function isColumnChange(alteration: Alteration): alteration is ColumnChange {
  return 'column' in alteration && alteration.kind !== 'comment';
}

/** Of a dynamic table's columns only the names can change. */
export function alteredColumns<T extends StoredTable>(context: DdlContext, table: T, change: ColumnChange): Promise<T>;
export async function alteredColumns(
  context: DdlContext,
  table: StoredTable,
  change: ColumnChange,
): Promise<StoredTable> {
  const { transaction } = context;
  const { catalog } = transaction;
  const { name, at } = change.column;
  const exists = table.columns.some((each) => each.name === name);
  if ('lenient' in change && change.lenient && exists === (change.kind === 'add column')) {
    context.notice(`column "${name}" ${exists ? 'already exists' : 'does not exist'}, skipping`);
    return table;
  }
  const named = (): Column => present(namedColumns(table, [change.column])[0]);
  const edited = <T extends StoredTable>(old: T, column: Column): T => withColumns(context, old, replaced(old, column));
  const binder = definitionBinder(context, catalog);
  if (change.kind === 'rename column') {
    const changed = edited(table, { ...named(), name: change.name });
    checkKeyShapes(context, table, changed);
    return changed.kind === 'table'
      ? { ...changed, checks: await recompileChecks(binder, changed, [name, change.name]) }
      : changed;
  }
  if (table.kind === 'dynamic table')
    throw new SqlError('wrong_object_type', `the columns of ${catalog.fullName(table)} come from its query`, {
      hint: 'Use CREATE OR REPLACE DYNAMIC TABLE.',
    });
  if (change.kind === 'add column') return added(context, table, change);
  const column = named();
  switch (change.kind) {
    case 'drop column':
      return dropped(context, table, column, change.cascade);
    case 'retype column':
      if (table.key.includes(column.id)) checkKeyUnused(context, table);
      await checkUnused(context, table, column, 'retype');
      return retyped(context, table, column, change);
    case 'set default':
      if (column.numbering && column.numbering.form !== 'serial')
        throw new SqlError('syntax_error', `column "${name}" is an identity column`, { at });
      return edited(
        table,
        await checkDefault(binder, { ...column, default: change.value?.text, numbering: undefined }, at),
      );
    case 'set not null': {
      if (!change.notNull && (table.key.includes(column.id) || column.numbering))
        throw new SqlError(
          'invalid_table_definition',
          `column "${name}" is ${column.numbering ? 'a serial or identity column' : 'in a primary key'}`,
          { at },
        );
      const changed = edited(table, { ...column, notNull: change.notNull });
      await reshape(context, changed, rebuildLive(changed));
      return changed;
    }
    case 'restart':
      if (!column.numbering)
        throw new SqlError('object_not_in_prerequisite_state', `column "${name}" is not a serial or identity column`, {
          at,
        });
      return edited(table, await restarted(transaction, column, change.start));
  }
}
