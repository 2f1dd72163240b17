/** Refuses a change that would break the objects that depend on what is changed. */

import { SqlError } from '../../../parser/error.ts';
import { isInteger } from '../../../parser/syntax/types.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { usesColumn } from '../../../planner/catalog/column-use.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, Column, StoredTable, Table } from '../../../storage/catalog/objects.ts';
import type { DdlContext, TableDependency } from '../object-type.ts';

/** Refuses an action if any of `dependents` stands in its way. */
export function checkNoDependents(catalog: Catalog, action: string, dependents: CatalogObject[], hint: string): void {
  if (dependents.length === 0) return;
  const named = dependents.map((object) => `${object.kind} ${catalog.fullName(object)}`).join(', ');
  const verb = dependents.length === 1 ? 'depends' : 'depend';
  throw new SqlError('dependent_objects_still_exist', `cannot ${action} because ${named} ${verb} on it`, { hint });
}

function dependencyOf({ typeOf }: DdlContext, object: CatalogObject): TableDependency {
  return typeOf(object).uses?.(object) ?? {};
}

/** The objects, such as streams and sinks, that read a table's changes. */
export function changeReaders(context: DdlContext, table: StoredTable): CatalogObject[] {
  return context.transaction.catalog.dependents(table.id).filter((each) => dependencyOf(context, each).readsChanges);
}

/** Refuses to take a column away from an object that uses it, directly or through a stream. */
export async function checkUnused(
  context: DdlContext,
  table: StoredTable,
  column: Column,
  verb: string,
): Promise<void> {
  const { catalog } = context.transaction;
  const users: CatalogObject[] = [];
  for (const source of [table, ...changeReaders(context, table)]) {
    for (const object of catalog.dependents(source.id)) {
      const { query, tableId, filled = [], key = [] } = dependencyOf(context, object);
      const named = tableId === table.id ? [...key, ...(verb === 'drop' ? filled : [])] : [];
      if (named.includes(column.id) || (query && (await usesColumn(query, source.id, column.id)))) users.push(object);
    }
  }
  const action = `${verb} column "${column.name}" of ${catalog.fullName(table)}`;
  checkNoDependents(catalog, action, users, 'Replace or drop those first.');
}

export function checkKeyUnused(context: DdlContext, table: Table): void {
  const { catalog } = context.transaction;
  const users = [...catalog.allDependents(table.id)].filter((each) => {
    const { needsPrimaryKey, writesByKey, tableId } = dependencyOf(context, each);
    return needsPrimaryKey || (writesByKey && tableId === table.id);
  });
  checkNoDependents(catalog, `change the primary key of ${catalog.fullName(table)}`, users, 'Drop those first.');
}

/**
 * A message's key holds the names and values of its columns, and decides its partition. Another key for the same row
 * would break the order of its messages, and the topic's compaction.
 */
export function checkKeyShapes(context: DdlContext, before: StoredTable, after: StoredTable): void {
  const { catalog } = context.transaction;
  const senders = catalog.dependents(before.id).filter((each) => {
    const { keyShape } = dependencyOf(context, each);
    return keyShape?.(before) !== keyShape?.(after);
  });
  const action = `rename or change the key columns of ${catalog.fullName(before)}`;
  checkNoDependents(catalog, action, senders, "A message's key holds their names. Drop those sinks first.");
}

/** Like `checkKeyShapes`, but a wider integer or a longer text is spelled as before, and so is the same key. */
export function checkWidenedKeys<T extends StoredTable>(context: DdlContext, before: T, after: T): void {
  const isSpelledAlike = (types: readonly string[]): boolean =>
    types.every(isInteger) || types.every((type) => /^VARCHAR(\(\d+\))?$/.test(type));
  const columns = after.columns.map((column) => {
    const old = before.columns.find(({ id }) => id === column.id);
    return old && isSpelledAlike([old.type, column.type]) ? old : column;
  });
  checkKeyShapes(context, before, { ...after, columns });
}

/** The objects that must follow when some columns of a table are widened, each after those that it reads. */
export async function dependentsToRefit(
  { transaction: { catalog }, typeOf }: DdlContext,
  table: StoredTable,
  columnIds: readonly number[],
): Promise<CatalogObject[]> {
  const affected: CatalogObject[] = [];
  for (const object of columnIds.length > 0 ? [...catalog.allDependents(table.id)].reverse() : []) {
    const { query, readsChanges } = typeOf(object).uses?.(object) ?? {};
    const uses = query ? await mapInTurn(columnIds, (id) => usesColumn(query, table.id, id)) : [readsChanges];
    if (uses.includes(true) || affected.some(({ id }) => object.dependsOn.includes(id))) affected.push(object);
  }
  return affected.filter((object) => typeOf(object).refit);
}

/**
 * Finds what a stored query gives after a column was widened. Undefined if it can no longer be planned, as when it sums
 * what is now text: the object then fails by itself. No error passes on, as it may quote what only the owner may read.
 */
export async function replanned<T>(
  catalog: Catalog,
  object: CatalogObject,
  plan: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return await plan();
  } catch (error) {
    if (!(error instanceof SqlError) || !/^(0A|22|42)/.test(error.code)) throw error;
    if (error.condition === 'insufficient_privilege') throw cannotRefit(catalog, object);
    return undefined;
  }
}

export function cannotRefit(catalog: Catalog, object: CatalogObject): SqlError {
  const message = `${object.kind} ${catalog.fullName(object)} reads a column that was widened, and fails`;
  return new SqlError('dependent_objects_still_exist', message, { hint: 'Mend it or drop it.' });
}

/** The ids of the tables that an object names, some of which may have been dropped. */
export function tablesOf({ tableId, mirrored = [], query }: TableDependency): number[] {
  return [tableId ?? [], mirrored, (query?.bindings ?? []).map(({ id }) => id)].flat();
}
