import { failedWith, SqlError } from '../parser/error.ts';
import { type Catalog, columnById } from '../storage/catalog.ts';
import { readPhysicalColumn } from '../storage/layout.ts';
import type { Table } from '../storage/objects.ts';

/** Restates the engine's constraint errors, which name physical columns, as Postgres words them. */
export function inUserTerms(error: unknown, catalog: Catalog, table?: Table): unknown {
  if (failedWith(error, 'not_null_violation')) {
    const place = readPhysicalColumn(error.message);
    if (!place) return error;
    const owner = catalog.stored(place.tableId);
    return new SqlError(
      error.condition,
      `null value in column "${columnById(owner, place.columnId).name}" of relation "${owner.name}" violates not-null constraint`,
    );
  }
  if (!failedWith(error, 'unique_violation')) return error;
  const values = /key "(.*)"/s.exec(error.message)?.[1]?.replace(/(^|, )c\d+: /g, '$1');
  const names = table ? `(${table.key.map((id) => columnById(table, id).name).join(', ')})=` : '';
  const message = `duplicate key value violates unique constraint${table ? ` "${table.name}_pkey"` : ''}`;
  return new SqlError(error.condition, message, {
    detail: values === undefined ? undefined : `Key ${names}(${values}) already exists.`,
  });
}
