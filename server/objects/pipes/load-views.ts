/** The `sys` views of loads and rejects, in both Singdata's and Dremio's forms. */

import { quoteText } from '../../../parser/quote.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { META } from '../../../storage/layout/layout.ts';
import { seesRejects } from '../sinks/system-views.ts';
import {
  among,
  ID,
  nameOf,
  rowsOf,
  rowsOfOwners,
  type SystemView,
  storedView,
  type ViewContext,
  visible,
} from '../system-view.ts';

/** Joins a table of load records to the names of their tables, pipes and sinks. A sink's id is stored as `pipe_id`. */
function withNames(table: string, context: ViewContext): string {
  const names = (objects: readonly CatalogObject[], prefix: string, id = `${prefix}_id`): string =>
    rowsOf(objects, { [id]: ID, [`${prefix}_name`]: ['VARCHAR', (object) => nameOf(object.id, context)] }, context);
  const tables = visible(context, 'table', 'dynamic table').filter((each) => context.access.holds(each, 'SELECT'));
  const own = rowsOfOwners(table, 'table_id', tables);
  return `${own} JOIN (${names(tables, 'table')}) USING (table_id) LEFT JOIN (${names(context.catalog.all('pipe'), 'pipe')}) USING (pipe_id)
    LEFT JOIN (${names(context.catalog.all('sink'), 'sink', 'pipe_id')}) USING (pipe_id)`;
}

const FILE_COLUMNS = {
  file_path: ['VARCHAR', 'location || path'],
  last_copy_time: ['TIMESTAMP', 'time'],
  file_size: ['BIGINT', 'size'],
  status: 'VARCHAR',
  first_error_message: ['VARCHAR', 'error'],
} as const;

export function loadHistoryOf(tableId: number): SystemView {
  return storedView(
    FILE_COLUMNS,
    () => `${rowsOfOwners(META.loads, 'table_id', [{ id: tableId }])} ORDER BY time, path`,
  );
}

const OWNERS = { table_name: 'VARCHAR', pipe_name: 'VARCHAR' } as const;

export const loadHistory = storedView(
  { ...OWNERS, ...FILE_COLUMNS, rows_loaded: ['BIGINT', 'loaded'], rows_rejected: ['BIGINT', 'rejected'] },
  (context) => withNames(META.loads, context),
);

/** The rejects that the role may see. A sink's have no user, and a dropped sink's need the table's whole history. */
function shownRejects(context: ViewContext): string {
  const { catalog, access } = context;
  const sinks = catalog.all('sink').filter((sink) => seesRejects(sink, context));
  const tables = visible(context, 'table', 'dynamic table').filter((table) => access.readsSince(table) === 0);
  return `(FROM ${META.rejects} WHERE user_name IS NOT NULL OR ${among('pipe_id', sinks)} OR ${among('table_id', tables)})`;
}

export const rejects = storedView(
  {
    rejected_at: ['TIMESTAMPTZ', 'time'],
    ...OWNERS,
    source: 'VARCHAR',
    kafka_partition: 'INTEGER',
    kafka_offset: 'BIGINT',
    record: 'BIGINT',
    column_name: 'VARCHAR',
    reason: 'VARCHAR',
    raw: 'BLOB',
    raw_text: ['VARCHAR', 'CASE WHEN NOT contains(TRY(decode(raw)), chr(0)) THEN TRY(decode(raw)) END'],
    kafka_key: 'BLOB',
    job_id: 'VARCHAR',
    sink_name: 'VARCHAR',
  },
  (context) => withNames(shownRejects(context), context),
);

const FILE_STATE = {
  file_state: [
    'VARCHAR',
    "CASE status WHEN 'LOADED' THEN 'FULLY_LOADED' WHEN 'PARTIALLY_LOADED' THEN status ELSE 'SKIPPED' END",
  ],
  records_loaded_count: ['BIGINT', 'loaded'],
  records_rejected_count: ['BIGINT', 'rejected'],
} as const;

export const copyFileHistory = storedView(
  {
    event_timestamp: ['TIMESTAMPTZ', 'time'],
    job_id: 'VARCHAR',
    file_path: FILE_COLUMNS.file_path,
    ...FILE_STATE,
    pipe_id: 'VARCHAR',
    file_size: FILE_COLUMNS.file_size,
    first_error_message: FILE_COLUMNS.first_error_message,
    file_notification_timestamp: ['TIMESTAMPTZ', 'notified'],
    ingestion_source_type: [
      'VARCHAR',
      "CASE WHEN notified IS NOT NULL THEN CASE WHEN starts_with(location, 's3:') THEN 'AWS' ELSE 'ALICLOUD' END WHEN pipe_id IS NOT NULL THEN 'LIST' END",
    ],
    request_id: ['VARCHAR', 'NULL'],
  },
  (context) => withNames(META.loads, context),
);

export const copyErrorsHistory = storedView(
  {
    executed_at: ['TIMESTAMPTZ', 'time'],
    job_id: 'VARCHAR',
    table_name: OWNERS.table_name,
    user_name: 'VARCHAR',
    base_snapshot_id: ['BIGINT', 'NULL'],
    storage_location: ['VARCHAR', 'location'],
    file_path: FILE_COLUMNS.file_path,
    ...FILE_STATE,
  },
  (context) => `${withNames(META.loads, context)} WHERE rejected > 0`,
);

/** The rejects of one load. With no `jobId`, that is the user's last load of the table. */
export function copyErrorsOf(tableId: number, user: string, jobId: string | undefined): SystemView {
  const own = (table: string): string =>
    `SELECT job_id, time FROM ${table} WHERE table_id = ${tableId} AND user_name = ${quoteText(user)}`;
  const job =
    jobId === undefined
      ? `(SELECT arg_max(job_id, time) FROM (${own(META.loads)} UNION ALL ${own(META.rejects)}))`
      : quoteText(jobId);
  return storedView(
    {
      job_id: 'VARCHAR',
      file_name: ['VARCHAR', 'source'],
      line_number: ['BIGINT', 'record'],
      row_number: ['BIGINT', 'coalesce(record - coalesce(file_header, 0), kafka_offset)'],
      column_name: 'VARCHAR',
      error: ['VARCHAR', 'reason'],
    },
    () => `${rowsOfOwners(META.rejects, 'table_id', [{ id: tableId }])} WHERE job_id = ${job} ORDER BY source, record`,
  );
}
