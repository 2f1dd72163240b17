/** The key of a sink's messages. */
import { columnById } from '../../../storage/catalog/catalog.ts';
import type { Column, Sink, StoredTable } from '../../../storage/catalog/objects.ts';

/** With none, the key is the row's identity. */
export function sinkKeyColumns({ key }: Sink, table: StoredTable): Column[] {
  return (key ?? table.key).map((id) => columnById(table, id));
}

/** While this text stays the same, each row keeps the bytes of its key, and so its partition. */
export function sinkKeyShape(sink: Sink, table: StoredTable): string {
  return JSON.stringify(
    sinkKeyColumns(sink, table).map(({ id, name, type, retyped = 0 }) => [id, name, type, retyped]),
  );
}
