/** CREATE TABLE, CREATE TABLE AS and TRUNCATE. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import { decimalType, digitsOf, NARROW_PRECISION, PLAIN_DECIMAL } from '../../../parser/syntax/types.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CreateHeader, CreateTable, CreateTableAs } from '../../../parser/tree/ddl.ts';
import type { Query } from '../../../parser/tree/query.ts';
import { allParts, mapInTurn } from '../../../parser/tree/walk.ts';
import { resolveTarget } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { RelationSource } from '../../../planner/relations/sources.ts';
import { checkDistinct, columnsFromQuery, roundingOf } from '../../../planner/writes/columns.ts';
import { appendPlan } from '../../../planner/writes/insert.ts';
import { planTruncate } from '../../../planner/writes/modify.ts';
import type { Column, Table } from '../../../storage/catalog/objects.ts';
import { createTables } from '../../../storage/layout/layout.ts';
import { callAhead } from '../../execution/calls/ahead.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { streamLocks } from '../../execution/scans/changes.ts';
import { runWrite } from '../../execution/write.ts';
import { create } from '../ddl/create.ts';
import { definitionBinder } from '../ddl/stored-expressions.ts';
import { FORMAT_PROPERTIES, withFormat } from '../iceberg/properties.ts';
import type { DdlContext, StatementOf } from '../object-type.ts';
import { definedColumn, restarted, withConstraint } from './definitions.ts';

export const TABLE_PROPERTIES = {
  /** The format properties are accepted here, and read by `withFormat`. */
  known: ['comment', 'data_retention_days', 'change_tracking', 'partitioned by', ...FORMAT_PROPERTIES],
  hints: ['clustered by', 'sorted by', 'fillfactor', 'autovacuum_enabled'],
} as const;

/** Applies the properties that tables and dynamic tables share. */
export function tableProperties(
  options: Pick<Options<(typeof TABLE_PROPERTIES.known)[number]>, 'boolean' | 'text' | 'number'>,
  old?: Pick<Table, 'comment' | 'retentionDays'>,
): Pick<Table, 'comment' | 'retentionDays'> {
  if (options.boolean('change_tracking') === false)
    throw unsupported('turning change tracking off', { hint: "Set 'data_retention_days' to keep less history." });
  return {
    comment: options.text('comment') ?? old?.comment,
    retentionDays: options.number('data_retention_days', 0, 90) ?? old?.retentionDays,
  };
}

/** The properties of a plain table: the shared ones, and those for loads into it. */
export function ownProperties(
  given: readonly Option[],
  { notice }: StatementContext,
  old?: Table,
): Pick<Table, 'comment' | 'retentionDays' | 'evolves' | 'rejectRetentionDays'> {
  const known = [...TABLE_PROPERTIES.known, 'schema_evolution', 'reject_retention_days'] as const;
  const options = new Options<(typeof known)[number]>(
    given,
    { ...TABLE_PROPERTIES, known, aliases: { enable_schema_evolution: 'schema_evolution' } },
    notice,
  );
  return {
    ...tableProperties(options, old),
    evolves: options.boolean('schema_evolution') ?? old?.evolves,
    rejectRetentionDays: options.number('reject_retention_days', 0, 3650) ?? old?.rejectRetentionDays,
  };
}

/** Nothing can follow a temporary table's changes, so it keeps no history. */
function firstProperties(
  { options, temporary }: CreateHeader & { readonly options: readonly Option[] },
  context: StatementContext,
): ReturnType<typeof ownProperties> & Pick<Table, 'dropsOnCommit'> {
  const onCommit = options.find(({ name }) => name === 'on commit');
  if (onCommit && !temporary)
    throw new SqlError('invalid_table_definition', 'ON COMMIT can only be used on temporary tables', {
      at: onCommit.at,
    });
  const properties = ownProperties(
    options.filter((each) => each !== onCommit),
    context,
  );
  return temporary
    ? { ...properties, retentionDays: properties.retentionDays ?? 0, dropsOnCommit: onCommit?.value === 'drop' }
    : properties;
}

export async function createTable(context: DdlContext, statement: CreateTable): Promise<Completion> {
  checkDistinct(statement.columns);
  if (statement.columns.length === 0) throw unsupported('a table with no columns');
  const properties = firstProperties(statement, context);
  const created = await create(context, statement, 'table', async (catalog, identity) => {
    const columns = await mapInTurn(statement.columns, (column, i) => definedColumn(context, catalog, column, i + 1));
    let object: Table = { kind: 'table', ...identity, ...properties, columns, key: [], dependsOn: [] };
    for (const constraint of statement.constraints)
      object = await withConstraint(definitionBinder(context, catalog), object, constraint);
    return { object: await withFormat(context, catalog, object, statement.options) };
  });
  if (created) await context.transaction.run(createTables(created.object));
  return { tag: 'CREATE TABLE' };
}

/** A column is taken as inferred if it has a type that inference gave to a field of the query's files or topics. */
function withInferred(columns: readonly Column[], sources: readonly RelationSource[]): Column[] {
  const fields = sources.flatMap((source) => (source.kind === 'external' ? source.columns : []));
  const types = new Set(fields.filter(({ inferred }) => inferred).map(({ type }) => type));
  return columns.map((column) => (types.has(column.type) ? { ...column, inferred: true } : column));
}

/** Whether a query's column is computed, and not simply a column or a cast. */
function isComputed(query: Query, index: number): boolean {
  if (query.kind === 'set') return query.inputs.some((input) => isComputed(input, index));
  const kinds = query.items.map(({ expr }) => expr.kind);
  return !kinds.includes('star') && kinds[index] !== 'column' && kinds[index] !== 'cast';
}

/**
 * Postgres gives a computed decimal no precision and no scale. Here it keeps its scale, rounds nothing, and has at
 * least 18 digits. A scale counts as declared if the query casts to that type, or reads a column declared with it.
 */
function withRounding(columns: readonly Column[], written: Query, sources: readonly RelationSource[]): Column[] {
  const read = sources.flatMap((source) => ('table' in source ? source.table.columns : []));
  const casts = allParts(written).filter((part) => part.kind === 'cast');
  const declared = new Set([...read, ...casts].filter((each) => roundingOf(each) === 'all').map(({ type }) => type));
  return columns.map((column, index) => {
    const { type, inferred } = column;
    if (!type.startsWith('DECIMAL') || inferred) return column;
    if (declared.has(type) && !isComputed(written, index))
      return { ...column, rounds: type.startsWith(PLAIN_DECIMAL) ? 'all' : undefined };
    const digits = digitsOf(type);
    const roomy = digits && decimalType({ ...digits, whole: Math.max(digits.whole, NARROW_PRECISION - digits.scale) });
    return { ...column, type: roomy ?? type, rounds: 'none' };
  });
}

export async function createTableAs(context: DdlContext, statement: CreateTableAs): Promise<Completion> {
  const properties = firstProperties(statement, context);
  const created = await create(context, statement, 'table', async (catalog, identity) => {
    const binder = context.binder(catalog);
    const query = await binder.query(statement.query);
    const found = withInferred(
      columnsFromQuery(await binder.declaredColumnsOf(query), statement.columns),
      binder.sources,
    );
    const columns = withRounding(found, statement.query, binder.sources);
    const locks = streamLocks(binder);
    if (statement.withData) await callAhead(context.transaction, binder, [query]);
    const plain: Table = { kind: 'table', ...identity, ...properties, columns, key: [], dependsOn: [] };
    const object = await withFormat(context, catalog, plain, statement.options);
    return { object, plan: await appendPlan(binder, object, query), sources: binder.sources, locks };
  });
  if (created) await context.transaction.run(createTables(created.object));
  if (!created || !statement.withData) return { tag: 'CREATE TABLE AS' };
  const { rows } = await runWrite(context.transaction, created.plan, created.sources, 'CREATE_TABLE_AS');
  return { tag: `SELECT ${rows}` };
}

export async function truncate(
  { transaction, names }: StatementContext,
  { tables: written, restart }: StatementOf<'truncate'>,
): Promise<Completion> {
  const { tables } = await transaction.prepare((catalog) => {
    const tables = written.map((name) => resolveTarget(names(catalog), name, 'TRUNCATE'));
    return { tables, locks: tables.map(({ id }) => ({ id, mode: 'exclusive' }) as const) };
  });
  for (const table of tables) await runWrite(transaction, planTruncate(table), [], 'TRUNCATE');
  for (const table of restart ? tables : []) {
    if (!table.columns.some(({ numbering }) => numbering)) continue;
    names(transaction.catalog).access.requireOwner(table);
    transaction.define(table.id, {
      ...table,
      columns: await mapInTurn(table.columns, (column) => restarted(transaction, column)),
    });
  }
  return { tag: 'TRUNCATE TABLE' };
}
