import { failedWith, SqlError } from '../../parser/error.ts';
import { type Catalog, columnById, uniqueKeys } from '../../storage/catalog/catalog.ts';
import type { Table } from '../../storage/catalog/objects.ts';
import { readPhysicalColumn, readPhysicalKey } from '../../storage/layout/layout.ts';

/** Restates the engine's constraint errors, which name physical columns, as Postgres words them. */
export function inUserTerms(error: unknown, catalog: Catalog, table?: Table): unknown {
  if (failedWith(error, 'not_null_violation')) {
    const column = readPhysicalColumn(error.message);
    if (!column) return error;
    const owner = catalog.stored(column.tableId);
    return new SqlError(
      error.condition,
      `null value in column "${columnById(owner, column.columnId).name}" of relation "${owner.name}" violates not-null constraint`,
    );
  }
  if (!failedWith(error, 'unique_violation')) return error;
  const text = /key "(.*)"/s.exec(error.message)?.[1];
  const { ids, values } = readPhysicalKey(text);
  const keys = table ? uniqueKeys(table) : [];
  const fitting = keys.filter(({ columnIds }) =>
    ids.length > 0
      ? String(columnIds) === String(ids)
      : keys.length === 1 || columnIds.length === values?.split(', ').length,
  );
  const key = ids.length > 0 || fitting.length === 1 ? fitting[0] : undefined;
  const names = table && key ? `(${key.columnIds.map((id) => columnById(table, id).name).join(', ')})=` : '';
  return new SqlError(error.condition, `duplicate key value violates unique constraint${key ? ` "${key.name}"` : ''}`, {
    detail: values === undefined ? undefined : `Key ${names}(${values}) already exists.`,
  });
}
