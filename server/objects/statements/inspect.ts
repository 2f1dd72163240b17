/** SHOW and DESC, as queries over the `sys` views. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import { parseStoredQuery } from '../../../parser/queries/queries.ts';
import { quoteName, quoteText } from '../../../parser/quote.ts';
import { allOf, column, number, operator, text } from '../../../parser/tree/build.ts';
import type { DescribeObject, ObjectKind, Show } from '../../../parser/tree/ddl.ts';
import type { Expr, Name, Query } from '../../../parser/tree/query.ts';
import { type NameScope, resolve } from '../../../planner/catalog/names.ts';
import { DATABASE } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';

const WORKSPACE = quoteText(DATABASE);
const PROVENANCE = 'creator, created_time, last_modified_time, comment';

interface Listing {
  readonly from: string;
  /** The view's column that holds the object's own name. */
  readonly name: string;
  readonly show: string;
  /** The facts that DESC gives, a row each. */
  readonly facts?: string;
  readonly order?: string;
}

const TABLES = { from: 'sys.tables', name: 'table_name', show: 'schema_name, table_name, is_view, is_dynamic' };
const LISTINGS: Readonly<Record<Show['subject'], Listing>> = {
  schema: {
    from: 'sys.schemas',
    name: 'schema_name',
    show: 'schema_name',
    facts: `schema_name AS name, ${PROVENANCE}`,
    order: 'schema_name',
  },
  table: { ...TABLES, facts: `table_name AS name, ${PROVENANCE}, data_retention_days` },
  view: {
    ...TABLES,
    from: '(FROM sys.tables WHERE is_view)',
    show: 'schema_name, table_name, definition',
    facts: `table_name AS name, ${PROVENANCE}, definition`,
  },
  'dynamic table': {
    from: 'sys.dynamic_tables',
    name: 'name',
    show: 'schema_name, name, target_lag, refresh_interval, refresh_mode, state, lag, last_error',
    facts: `name, ${PROVENANCE}, target_lag, refresh_interval, refresh_mode, virtual_cluster, time_zone, state, data_as_of, lag, next_run, held_back_by, last_error, query`,
  },
  stream: {
    from: 'sys.streams',
    name: 'name',
    show: 'created_time AS create_time, schema_name, name, table_name, mode, comment',
    facts: `name, ${PROVENANCE}, ${WORKSPACE} AS workspace, table_name AS source_name, mode, key, offset_version, is_stale, backlog_rows, stale_after`,
  },
  pipe: {
    from: 'sys.pipes',
    name: 'pipe_name',
    show: 'pipe_name, pipe_kind, pipe_status AS status, copy_statement',
    facts: `pipe_name AS name, created_by AS creator, created_at AS created_time, last_updated_at AS last_modified_time, comment, properties,
      copy_statement, pipe_status, target_table AS output_name, source_path AS input_name, error_message AS invalid_reason, pipe_latency,
      rows_loaded, rows_rejected, tombstones, unknown_fields, warnings, last_warning`,
  },
  volume: {
    from: 'sys.volumes',
    name: 'name',
    show: `name AS volume_name, created_time AS create_time, url IS NOT NULL AS external, ${WORKSPACE} AS workspace_name, url, recursive AS recursive_file_lookup, connection`,
    facts: `name, ${PROVENANCE}, url, recursive, connection, directory, last_error`,
  },
  connection: {
    from: 'sys.connections',
    name: 'name',
    show: 'name, type, endpoint, created_time',
    facts: `name, ${PROVENANCE}, type, endpoint, region, settings`,
    order: 'name',
  },
  vcluster: {
    from: 'sys.vclusters',
    name: 'name',
    show: 'name, state, max_concurrency, running_jobs, comment, type',
    facts: `name, ${PROVENANCE}, state, max_concurrency, running_jobs, type, url, catalog, user_name, catalog_file`,
    order: 'name',
  },
  task: {
    from: 'sys.tasks',
    name: 'name',
    show: 'schema_name, name, schedule, predecessor, condition, state, next_run, last_error',
    facts: `name, ${PROVENANCE}, schedule, predecessor, condition, virtual_cluster, time_zone, state, next_run, last_error, definition`,
  },
  sink: {
    from: 'sys.sinks',
    name: 'name',
    show: 'schema_name, name, table_name, topic, state, backlog_rows, last_error',
    facts: `name, ${PROVENANCE}, table_name, connection, topic, key, virtual_cluster, state, offset_version, backlog_rows, stale_after, last_error,
      rows_rejected, warnings, last_warning`,
  },
  function: {
    from: 'sys.functions',
    name: 'name',
    show: 'schema_name, name, arguments, "returns", connection, path',
    facts: `name, ${PROVENANCE}, arguments, "returns", connection, path, batch_size`,
  },
  branch: {
    from: 'sys.branches',
    name: 'name',
    show: `'Branch' AS "refType", name AS "refName", CAST(head_version AS VARCHAR) AS "commitHash"`,
    facts: `name, ${PROVENANCE}, base_version, head_version, unmerged_tables`,
    order: 'name',
  },
  'table history': {
    from: `(SELECT schema_name, table_name, created_time FROM sys.tables WHERE NOT is_view UNION ALL BY NAME FROM sys.dropped_tables)`,
    name: 'table_name',
    show: '*',
    order: 'schema_name, table_name, created_time',
  },
  'refresh history': { from: 'sys.refresh_history', name: 'name', show: '*', order: 'start_time DESC, end_time DESC' },
};
const DREMIO_PIPE = `pipe_name, pipe_id, source_path, target_table, target_branch, dedup_lookback_period_days, file_format, format_options, copy_options,
  pipe_status, error_message, created_at, last_updated_at, created_by, last_updated_by, notification_provider, notification_queue_ref`;

function isObject({ catalog, access }: NameScope, object: CatalogObject, nameColumn: string): string {
  if (!access.sees(object))
    throw new SqlError('insufficient_privilege', `permission denied for ${object.kind} ${object.name}`);
  const schema = catalog.schemaName(object);
  return `${quoteName(nameColumn)} = ${quoteText(object.name)}${schema === undefined ? '' : ` AND schema_name = ${quoteText(schema)}`}`;
}

export async function showQuery(
  names: NameScope,
  { subject, schema, table, like, where, limit }: Show,
): Promise<Query> {
  const { from, name, show, order = `schema_name, ${name}` } = LISTINGS[subject];
  const only = table ? isObject(names, resolve(names, table, 'dynamic table'), name) : 'true';
  const query = await parseStoredQuery(`SELECT ${show} FROM (FROM ${from} WHERE ${only}) ORDER BY ${order}`);
  const conditions: (Expr | undefined)[] = [
    schema && operator('=', column('schema_name'), text(resolve(names, schema, 'schema').name)),
    like === undefined ? undefined : operator('~~', column(name), text(like)),
    where,
  ];
  return {
    ...query,
    ...(query.kind === 'select' && { where: allOf(conditions.filter((each) => each !== undefined)) }),
    limit: limit === undefined ? undefined : number(limit),
  };
}

export function describeQuery(names: NameScope, { objectKind, name, extended, verb }: DescribeObject): Promise<Query> {
  const object =
    objectKind && objectKind !== 'table'
      ? resolve(names, name, objectKind)
      : resolve(names, name, 'table', 'dynamic table', 'view', 'stream');
  const listing = LISTINGS[object.kind];
  const row = `${listing.from} WHERE ${isObject(names, object, listing.name)}`;
  if (object.kind === 'pipe' && verb === 'describe' && !extended)
    return parseStoredQuery(`SELECT ${DREMIO_PIPE} FROM ${row}`);
  const hasColumns = object.kind === 'stream' ? objectKind !== 'stream' : 'columns' in object;
  if (hasColumns && !extended) {
    return parseStoredQuery(
      `SELECT column_name, data_type, is_nullable, is_key, column_default, comment FROM sys.columns WHERE ${isObject(names, object, 'table_name')} ORDER BY ordinal`,
    );
  }
  return parseStoredQuery(`SELECT info_name, info_value FROM (SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (SELECT ${listing.facts} FROM ${row}))
    UNPIVOT INCLUDE NULLS (info_value FOR info_name IN (COLUMNS(*)))`);
}

export function showCreateQuery(names: NameScope, kind: ObjectKind, name: Name): Promise<Query> {
  const object = kind === 'table' ? resolve(names, name, 'table', 'dynamic table', 'view') : resolve(names, name, kind);
  if (object.schemaId === undefined || object.kind === 'volume' || object.kind === 'function')
    throw unsupported(`SHOW CREATE ${kind.toUpperCase()}`, { hint: 'Use DESC.' });
  return parseStoredQuery(
    `SELECT statement AS sql FROM sys.definitions WHERE kind = ${quoteText(object.kind)} AND ${isObject(names, object, 'name')}`,
  );
}
