/** What a sink's table in PostgreSQL was last made equal to, and whether our side has changed since. */
import { isDeepStrictEqual } from 'node:util';
import { visibleColumns } from '../../../../storage/catalog/catalog.ts';
import type { PostgresSink, StoredTable } from '../../../../storage/catalog/objects.ts';
import type { SinkBaseline } from '../../../../storage/catalog/positions.ts';
import { positionOf, type Snapshot } from '../../../../storage/transactions/snapshot.ts';
import { postgresTypeFor } from './column-types.ts';

/** The scheduler asks after every commit, and a table's definition seldom changes. */
const knownColumns = new WeakMap<StoredTable, SinkBaseline['columns']>();

/** Our side of a baseline. */
export function shapeOf(sink: PostgresSink, table: StoredTable): SinkBaseline {
  const columns =
    knownColumns.get(table) ??
    visibleColumns(table).map(({ id, name, type, retyped = 0 }) => ({
      id,
      name,
      type: postgresTypeFor(type),
      retyped,
    }));
  knownColumns.set(table, columns);
  return { columns, key: sink.key ?? table.key };
}

export function hasSameShape(baseline: SinkBaseline, { columns, key }: SinkBaseline): boolean {
  return isDeepStrictEqual([baseline.columns, baseline.key], [columns, key]);
}

/** Whether the sink has work although no row has changed, as when a column was added with a constant default. */
export function isOutdated(snapshot: Snapshot, sink: PostgresSink): boolean {
  const baseline = positionOf(snapshot, sink.id, 'stream')?.baseline;
  return !baseline?.target || !hasSameShape(baseline, shapeOf(sink, snapshot.catalog.stored(sink.tableId)));
}
