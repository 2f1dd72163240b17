/** CREATE INDEX, DROP INDEX and ALTER INDEX. An index is part of its table's definition. */

import { failedWith, present, SqlError, unsupported } from '../../../parser/error.ts';
import { refuseMirrored, resolve } from '../../../planner/catalog/names.ts';
import { namedColumns } from '../../../planner/writes/columns.ts';
import { reindex } from '../../../planner/writes/reindex.ts';
import { type Catalog, indexesOf, isDirectory, keyConstraints } from '../../../storage/catalog/catalog.ts';
import { checkSameShape, forkOf } from '../../../storage/catalog/forks.ts';
import type { Index, StoredTable } from '../../../storage/catalog/objects.ts';
import { type LockRequest, redefining } from '../../../storage/transactions/transaction.ts';
import { duplicatesError } from '../../execution/constraint-errors.ts';
import type { Completion } from '../../execution/context.ts';
import { runSteps } from '../../execution/run-steps.ts';
import { alreadyExists } from '../ddl/create.ts';
import type { DdlContext, StatementOf } from '../object-type.ts';
import { checkIndexable, checkKeyCount } from './definitions.ts';
import { defaultIndexName, findIndex, isNameTaken } from './index-names.ts';

const MAX_INDEXES = 100;
const MAX_COLUMNS = 32;

/** A table's forks have its indexes too. */
function locksFor(catalog: Catalog, table: StoredTable): LockRequest[] {
  return [table, ...catalog.forks(table.id)].map(redefining);
}

/** Gives a table and its forks the indexes of `changed`. */
async function redefine({ transaction }: DdlContext, table: StoredTable, changed: StoredTable): Promise<void> {
  const { catalog } = transaction;
  const after = { ...changed, modifiedAt: Date.now() };
  const pairs: [StoredTable, StoredTable][] = [[table, after]];
  if (table.kind === 'table' && after.kind === 'table') {
    checkSameShape(catalog, table, after);
    for (const each of catalog.forks(table.id)) pairs.push([each, forkOf(after, each.fork.branchId, each.id)]);
  }
  for (const [old, fresh] of pairs) {
    transaction.requireCurrent(old.id);
    await runSteps(transaction, reindex(old, fresh));
    transaction.define(fresh.id, fresh);
  }
}

function definedIndex(catalog: Catalog, table: StoredTable, statement: StatementOf<'create index'>): Index {
  const { unique, method, table: written } = statement;
  const columns = namedColumns(table, statement.columns);
  if (unique && table.kind === 'dynamic table')
    throw unsupported('a unique index on a dynamic table', { at: written.at, hint: 'Leave out UNIQUE.' });
  if (columns.length > MAX_COLUMNS)
    throw new SqlError('too_many_columns', `cannot use more than ${MAX_COLUMNS} columns in an index`);
  if (indexesOf(table).length >= MAX_INDEXES)
    throw new SqlError('configuration_limit_exceeded', `a table can have ${MAX_INDEXES} indexes`);
  if (unique) checkKeyCount(table, written.at);
  for (const [i, column] of columns.entries()) checkIndexable(column, 'an index', statement.columns[i]?.at);
  const orders = statement.columns.map(({ order }) => order);
  const names = columns.map(({ name }) => name);
  return {
    name: statement.name?.name ?? defaultIndexName(catalog, table, names),
    columnIds: columns.map(({ id }) => id),
    unique: unique || undefined,
    method: method === 'hash' ? method : undefined,
    orders: orders.some(Boolean) ? orders : undefined,
  };
}

export async function createIndex(context: DdlContext, statement: StatementOf<'create index'>): Promise<Completion> {
  const { transaction, notice } = context;
  const { table, index, taken } = await transaction.prepare((catalog) => {
    const names = context.names(catalog);
    const table = names.access.requireOwner(resolve(names, statement.table, 'table', 'dynamic table'));
    if (isDirectory(table)) throw unsupported("an index on a volume's directory", { at: statement.table.at });
    if (statement.unique) refuseMirrored(catalog, table, 'add a unique index to', statement.table.at);
    if (!catalog.temporaryHome(table)) names.access.require(catalog.get(present(table.schemaId), 'schema'), 'CREATE');
    const index = definedIndex(catalog, table, statement);
    const taken = isNameTaken(catalog, table.schemaId, index.name)
      ? alreadyExists('table', index.name, statement.name?.at)
      : undefined;
    if (taken && !statement.ifNotExists) throw taken;
    return { table, index, taken, locks: taken ? [] : locksFor(catalog, table) };
  });
  if (taken) notice({ severity: 'NOTICE', code: taken.code, message: `${taken.message}, skipping` });
  else {
    if (statement.concurrently) notice('writes to the table wait while the index is built');
    await redefine(context, table, { ...table, indexes: [...indexesOf(table), index] }).catch((error: unknown) => {
      throw failedWith(error, 'unique_violation') ? duplicatesError(error, table, index) : error;
    });
  }
  return { tag: 'CREATE INDEX' };
}

export async function dropIndexes(
  context: DdlContext,
  { names, ifExists }: StatementOf<'drop index'>,
): Promise<Completion> {
  const { transaction } = context;
  const { found } = await transaction.prepare((catalog) => {
    const found = names.map((name) => findIndex(context.names(catalog), name, 'DROP', ifExists));
    const doomed = found.flatMap((each) => (each instanceof SqlError ? [] : each));
    for (const { table, name } of doomed)
      if (!indexesOf(table).some((index) => index.name === name))
        throw new SqlError(
          'dependent_objects_still_exist',
          `cannot drop index ${name} because constraint ${name} on table ${table.name} requires it`,
          { hint: `You can drop constraint ${name} on table ${table.name} instead.` },
        );
    return { found, locks: doomed.flatMap(({ table }) => locksFor(catalog, table)) };
  });
  for (const each of found) {
    if (each instanceof SqlError) context.notice(`${each.message}, skipping`);
    else {
      const table = transaction.catalog.stored(each.table.id);
      await redefine(context, table, { ...table, indexes: table.indexes?.filter(({ name }) => name !== each.name) });
    }
  }
  return { tag: 'DROP INDEX' };
}

/** As in Postgres, renaming a key's index renames the constraint. */
function withIndexRenamed(table: StoredTable, from: string, to: string): StoredTable {
  const renamed = <T extends { readonly name: string }>(all?: readonly T[]): T[] | undefined =>
    all?.map((each) => (each.name === from ? { ...each, name: to } : each));
  if (table.kind === 'dynamic table' || indexesOf(table).some(({ name }) => name === from))
    return { ...table, indexes: renamed(table.indexes) };
  if (table.checks?.some(({ name }) => name === to))
    throw new SqlError('duplicate_object', `constraint "${to}" for relation "${table.name}" already exists`);
  const isPrimary = table.key.length > 0 && table.kind === 'table' && keyConstraints(table)[0]?.name === from;
  return isPrimary ? { ...table, keyName: to } : { ...table, uniques: renamed(table.uniques) };
}

export async function renameIndex(
  context: DdlContext,
  { name, to, ifExists }: StatementOf<'rename index'>,
): Promise<Completion> {
  const { found } = await context.transaction.prepare((catalog) => {
    const found = findIndex(context.names(catalog), name, 'ALTER', ifExists);
    if (found instanceof SqlError) return { found, locks: [] };
    if (isNameTaken(catalog, found.table.schemaId, to.name)) throw alreadyExists('table', to.name, to.at);
    return { found, locks: locksFor(catalog, found.table) };
  });
  if (found instanceof SqlError) context.notice(`${found.message}, skipping`);
  else await redefine(context, found.table, withIndexRenamed(found.table, found.name, to.name));
  return { tag: 'ALTER INDEX' };
}
