/** The queries behind an object's page: its definition, its details and its tabs. */
import { fullName, sqlName } from './names.ts';
import type { PipelineObject } from './pipeline.ts';
import type { SqlRequest } from './sql.ts';

export interface DetailTab extends SqlRequest {
  readonly label: string;
  /** What to say if there are no rows. */
  readonly none: string;
  /** Whether the query is cheap enough to poll. */
  readonly isLive?: boolean;
  /** Whether its rows are the lines of a text. */
  readonly isText?: boolean;
}

const LIMIT = 'LIMIT 50';
const NAMED = 'schema_name = $1 AND name = $2';
const TOOK = 'round(epoch(duration) * 1000)::bigint AS ms';
const second = (column: string): string => `date_trunc('second', ${column})`;

function nameParts({ schema, name }: PipelineObject): SqlRequest['parameters'] {
  return [schema ?? null, name];
}

/** An Iceberg table has the definition of the table that it publishes. Connections and volumes have none. */
export function definitionOf(object: PipelineObject): SqlRequest | undefined {
  if (object.kind === 'connection' || object.kind === 'volume') return undefined;
  const kinds = object.kind === 'iceberg' ? ['table', 'dynamic table'] : [object.kind, object.kind];
  return {
    sql: `SELECT statement FROM sys.definitions WHERE ${NAMED} AND kind IN ($3, $4)`,
    parameters: [object.schema ?? null, object.name, ...kinds],
  };
}

/** Returns a query of the object's row in the system view for its kind. */
export function detailsOf(object: PipelineObject): SqlRequest {
  const from = (columns: string, view: string, name = 'name'): SqlRequest => ({
    sql: `SELECT ${columns} FROM sys.${view} WHERE schema_name = $1 AND ${name} = $2`,
    parameters: nameParts(object),
  });
  const made = `creator, ${second('created_time')} AS created, comment`;
  switch (object.kind) {
    case 'connection':
      return {
        sql: `SELECT type, endpoint, region, ${made} FROM sys.connections WHERE name = $1`,
        parameters: [object.name],
      };
    case 'volume':
      return from(`url AS location, connection, directory, ${made}`, 'volumes');
    case 'pipe':
      return from(
        object.subkind === 'POSTGRES'
          ? `replace(source_path, ',', ', ') AS source, copy_progress, replication_slot, format_bytes(wal_held_bytes) AS "WAL held", rows_loaded,
        ${second('last_load_time')} AS last_load, created_by AS creator, comment`
          : `source_path AS source, file_format AS format, rows_loaded, rows_rejected, nullif(unknown_fields::text, '{}') AS unknown_fields,
        ${second('last_load_time')} AS last_load, created_by AS creator, comment`,
        'pipes',
        'pipe_name',
      );
    case 'table':
      return from(`data_retention_days, ${made}`, 'tables', 'table_name');
    case 'view':
      return from(made, 'tables', 'table_name');
    case 'dynamic table':
      return from(
        `target_lag, refresh_interval, refresh_mode, ${second('data_as_of')} AS data_as_of, virtual_cluster, ${made}`,
        'dynamic_tables',
      );
    case 'stream':
      return from(`mode, key, offset_version, ${second('stale_after')} AS stale_after, ${made}`, 'streams');
    case 'task':
      return from(
        `schedule, predecessor, condition, ${second('next_run')} AS next_run, virtual_cluster, ${made}`,
        'tasks',
      );
    case 'sink':
      return from(
        `destination, connection, target, body_column, key, offset_version, ${second('stale_after')} AS stale_after, ${made}`,
        'sinks',
      );
    case 'iceberg':
      return from(
        `${second('published_at')} AS published_at, partitioned_by, data_files, delete_files, size_bytes, metadata_location`,
        'iceberg_tables',
        'table_name',
      );
  }
}

/** `input` is the first object that feeds `object`. */
export function tabsOf(object: PipelineObject, input: PipelineObject | undefined): DetailTab[] {
  const history = (label: string, sql: string, parameters = nameParts(object)): DetailTab => ({
    label,
    sql: `${sql} ${LIMIT}`,
    parameters,
    none: `No ${label.toLowerCase()} to show.`,
    isLive: true,
  });
  const sample = (of: PipelineObject): DetailTab => ({
    label: 'Sample rows',
    sql: `SELECT * FROM ${sqlName(of)} ${LIMIT}`,
    none: 'There are no rows.',
  });
  const rejects = (owner: string): DetailTab =>
    history(
      'Rejects',
      `SELECT ${second('rejected_at')} AS time, reason, column_name, coalesce(raw_text, raw::text) AS raw, coalesce(kafka_offset, record) AS place,
      source || coalesce(':' || kafka_partition, '') AS source FROM sys.rejects WHERE ${owner} = $1 ORDER BY rejected_at DESC`,
      [fullName(object)],
    );
  switch (object.kind) {
    case 'connection':
    case 'volume':
      return [];
    case 'pipe': {
      const loads = history(
        'Loads',
        `SELECT ${second('last_copy_time')} AS time, parse_filename(file_path) AS file, status, rows_loaded, rows_rejected,
        file_size, first_error_message AS error FROM sys.load_history WHERE pipe_name = $1 ORDER BY last_copy_time DESC`,
        [fullName(object)],
      );
      const tables = history(
        'Tables',
        `SELECT table_name, source_table, state, rows_fetched, ${second('last_copy_time')} AS last_copy, last_copy_reason
        FROM sys.mirrored_tables WHERE pipe_name = $1 ORDER BY 1`,
        [fullName(object)],
      );
      if (object.subkind === 'POSTGRES') return [tables];
      return input?.kind === 'connection' ? [rejects('pipe_name')] : [loads, rejects('pipe_name')];
    }
    case 'table':
      return [
        history(
          'Commits',
          `SELECT ${second('time')} AS time, version, operation, rows_inserted, rows_deleted, total_rows, "user" FROM table_history($1) ORDER BY version DESC`,
          [sqlName(object)],
        ),
        sample(object),
        rejects('table_name'),
      ];
    case 'view':
    case 'stream':
      return [sample(object)];
    case 'dynamic table':
      return [
        history(
          'Refreshes',
          `SELECT ${second('start_time')} AS time, state, refresh_mode AS mode, ${TOOK}, stats['rows_inserted']::bigint AS inserted,
          stats['rows_deleted']::bigint AS deleted, coalesce(error_message, refresh_mode_reason) AS reason FROM sys.refresh_history WHERE ${NAMED} ORDER BY start_time DESC`,
        ),
        {
          label: 'Refresh plan',
          sql: `EXPLAIN REFRESH DYNAMIC TABLE ${sqlName(object)}`,
          none: 'There is no plan.',
          isText: true,
        },
        sample(object),
      ];
    case 'task':
      return [
        history(
          'Runs',
          `SELECT ${second('start_time')} AS time, state, run_trigger AS trigger, ${TOOK}, coalesce(error_message, result) AS result, warnings
          FROM sys.task_history WHERE ${NAMED} ORDER BY start_time DESC`,
        ),
      ];
    case 'sink':
      return [...(input ? [sample(input)] : []), rejects('sink_name')];
    case 'iceberg':
      return [
        history(
          'Snapshots',
          `SELECT ${second('committed_at')} AS time, snapshot_id, operation, branch, version, summary
          FROM sys.iceberg_snapshots WHERE schema_name = $1 AND table_name = $2 ORDER BY committed_at DESC`,
        ),
        sample(object),
      ];
  }
}
