/** A table's commits, and the tables that can be undropped. */
import { quoteText } from '../../../parser/quote.ts';
import type { Stored } from '../../../storage/catalog/objects.ts';
import { liveTable, META } from '../../../storage/layout/layout.ts';
import { retentionMs } from '../../../storage/retention.ts';
import { listView, type SystemView, storedView, timeOf, visible } from '../system-view.ts';

/** A row for each write that is still in the log, newest first. */
export function historyOf(table: Pick<Stored, 'id' | 'owner'>): SystemView {
  return storedView(
    {
      version: ['BIGINT', 'version'],
      time: ['TIMESTAMPTZ', 'time'],
      total_rows: ['BIGINT', "CASE WHEN operation = 'CREATE' THEN 0 ELSE total END"],
      total_bytes: ['BIGINT', 'NULL'],
      user: ['VARCHAR', `coalesce(user_name, ${quoteText(table.owner)})`],
      operation: ['VARCHAR', "CASE operation WHEN 'INSERT' THEN 'INSERT_INTO' ELSE operation END"],
      job_id: ['VARCHAR', 'write_id'],
      rows_inserted: ['BIGINT', 'inserted'],
      rows_deleted: ['BIGINT', 'deleted'],
    },
    ({ writes }) => {
      const pending = writes.reduce(
        (sum, { tableId, inserted, deleted }) => sum + (tableId === table.id ? inserted - deleted : 0),
        0,
      );
      const order = 'ORDER BY version DESC, write_id DESC NULLS LAST';
      const later = `coalesce(sum(inserted - deleted) OVER (${order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0)`;
      return `(SELECT *, (SELECT count(*) FROM ${liveTable(table)}) - (${pending}) - ${later} AS total FROM ${META.commits} WHERE table_id = ${table.id}) ${order}`;
    },
  );
}

export const droppedTables = listView(
  (observed) =>
    visible(observed, 'dropped table').filter(({ createdAt, table }) => createdAt + retentionMs(table) > Date.now()),
  {
    schema_name: ['VARCHAR', ({ schemaName }) => schemaName],
    table_name: ['VARCHAR', ({ table }) => table.name],
    created_time: ['TIMESTAMPTZ', ({ table }) => timeOf(table.createdAt)],
    dropped_time: ['TIMESTAMPTZ', ({ createdAt }) => timeOf(createdAt)],
    kept_until: ['TIMESTAMPTZ', ({ createdAt, table }) => timeOf(createdAt + retentionMs(table))],
  },
);
