/** Refuses a sink whose table in PostgreSQL is also its own source, or another sink's. */
import { SqlError } from '../../../../parser/error.ts';
import { type Catalog, isMirrored } from '../../../../storage/catalog/catalog.ts';
import type { PostgresSink } from '../../../../storage/catalog/objects.ts';
import { targetOf } from '../delivery.ts';

/** Names a table of PostgreSQL alike through any connection that spells its host alike. */
function addressOf(catalog: Catalog, connectionId: number, { schema, name }: PostgresSink['target']): string {
  const { host = '', port = 5432, database } = catalog.get(connectionId, 'connection').endpoint.settings;
  return JSON.stringify([host.toLowerCase().replace(/^localhost$/, '127.0.0.1'), Number(port), database, schema, name]);
}

/** The addresses of the tables that are mirrored into this one, or into any that it is computed from. */
function originsOf(catalog: Catalog, tableId: number): string[] {
  const tables = new Set([catalog.stored(tableId)]);
  for (const table of tables)
    if (table.kind === 'dynamic table') for (const source of catalog.sources(table)) tables.add(source);
  return [...tables].flatMap((table) => {
    if (!isMirrored(table)) return [];
    const { source } = catalog.get(table.mirror.pipeId, 'pipe');
    return source.kind === 'postgres' ? addressOf(catalog, source.connectionId, table.mirror.source) : [];
  });
}

/** Each run checks this too, as a later pipe, query or connection can bring a conflict about. */
export function checkConflicts(catalog: Catalog, sink: PostgresSink): void {
  const address = addressOf(catalog, sink.connectionId, sink.target);
  if (originsOf(catalog, sink.tableId).includes(address))
    throw new SqlError(
      'invalid_object_definition',
      `the sink's rows are mirrored from table ${targetOf(sink)} in PostgreSQL, so it would overwrite newer rows there`,
      { hint: 'Send them to another TABLE.' },
    );
  // Two sinks can feed one table only if neither deletes the rows that it lacks.
  const isShared = catalog
    .all('sink')
    .some(
      (other) =>
        other.id !== sink.id &&
        other.into === 'postgres' &&
        !(other.changesOnly && sink.changesOnly) &&
        addressOf(catalog, other.connectionId, other.target) === address,
    );
  if (isShared)
    throw new SqlError('object_in_use', `another sink already writes table ${targetOf(sink)} in PostgreSQL`, {
      hint: 'Drop that sink, or name another TABLE. Sinks can share one only if all have SHOW_INITIAL_ROWS => false.',
    });
}
