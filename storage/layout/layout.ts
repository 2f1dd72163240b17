/** The names and shapes of physical tables and hidden columns. No other module spells them. */
import { quoteText, raise } from '../../parser/quote.ts';
import { type Catalog, indexedColumnIds, isStored, uniqueKeys } from '../catalog/catalog.ts';
import type { Column, FormerType, StoredTable, Table } from '../catalog/objects.ts';

export const FORMAT_VERSION = 2;

/** The write that made this image of the row. */
export const WRITE = '__write';
/** The row's identity, kept across updates: the write that inserted it, and its ordinal there. */
export const BORN = '__born';
export const ROW = '__row';
/** In history: the write that removed this image. */
export const DELETED_BY = '__deleted_by';

export const META = {
  counters: 'meta.counters',
  objects: 'meta.objects',
  commits: 'meta.commits',
  positions: 'meta.positions',
  seenFiles: 'meta.seen_files',
  loads: 'meta.loads',
  rejects: 'meta.rejects',
  missedKeys: 'meta.missed_keys',
  warnings: 'meta.warnings',
  runs: 'meta.runs',
  samples: 'meta.samples',
  icebergFiles: 'meta.iceberg_files',
  icebergRows: 'meta.iceberg_rows',
  icebergDead: 'meta.iceberg_dead',
} as const;

export const CREATE_FORMAT = `
  CREATE SCHEMA meta;
  CREATE SCHEMA data;
  CREATE TABLE ${META.counters} (name VARCHAR, value BIGINT);
  CREATE TABLE ${META.objects} (id BIGINT, definition VARCHAR);
  CREATE TABLE ${META.positions} (id BIGINT, position VARCHAR);
  CREATE TABLE ${META.commits} (version BIGINT, time TIMESTAMPTZ, write_id BIGINT, table_id BIGINT,
    operation VARCHAR, inserted BIGINT, deleted BIGINT, user_name VARCHAR, entry_of BIGINT, entry VARCHAR, previous_ms BIGINT);
  CREATE TABLE ${META.seenFiles} (pipe_id BIGINT, path VARCHAR, version VARCHAR, status VARCHAR, time TIMESTAMPTZ,
    extent VARCHAR);
  CREATE TABLE ${META.loads} (time TIMESTAMPTZ, job_id VARCHAR, user_name VARCHAR, table_id BIGINT, pipe_id BIGINT,
    location VARCHAR, path VARCHAR, size BIGINT, status VARCHAR, loaded BIGINT, rejected BIGINT, error VARCHAR,
    notified TIMESTAMPTZ);
  CREATE TABLE ${META.rejects} (time TIMESTAMPTZ, job_id VARCHAR, user_name VARCHAR, table_id BIGINT, pipe_id BIGINT,
    source VARCHAR, record BIGINT, column_name VARCHAR, reason VARCHAR, raw BLOB,
    file_skipped BOOLEAN, file_header BIGINT, file_layout VARCHAR,
    kafka_partition INTEGER, kafka_offset BIGINT, kafka_time BIGINT, kafka_append_time BOOLEAN, kafka_key BLOB, kafka_headers BLOB,
    file_time BIGINT);
  CREATE TABLE ${META.missedKeys} (table_id BIGINT, source_key VARCHAR, current_fields VARCHAR);
  CREATE TABLE ${META.warnings} (object_id BIGINT, time TIMESTAMPTZ, kind VARCHAR, subject VARCHAR, count BIGINT, cause VARCHAR);
  CREATE TABLE ${META.runs} (object_id BIGINT, run_id VARCHAR, start_time TIMESTAMPTZ, end_time TIMESTAMPTZ,
    trigger VARCHAR, mode VARCHAR, reason VARCHAR, inserted BIGINT, deleted BIGINT, error VARCHAR, error_code VARCHAR,
    cluster VARCHAR, remote_ids VARCHAR, waited_ms BIGINT, ran_ms BIGINT);
  CREATE TABLE ${META.samples} (time TIMESTAMPTZ, object_id BIGINT, health VARCHAR, rate DOUBLE, lag INTERVAL, duration INTERVAL);
  CREATE TABLE ${META.icebergFiles} (publication BIGINT, line BIGINT, file BIGINT, content VARCHAR, path VARCHAR,
    size BIGINT, records BIGINT, added BIGINT, removed BIGINT, details VARCHAR);
  CREATE TABLE ${META.icebergRows} (file BIGINT, write_id BIGINT, born BIGINT, low BIGINT, high BIGINT, shift BIGINT);
  CREATE TABLE ${META.icebergDead} (file BIGINT, pos BIGINT);
  INSERT INTO ${META.counters} VALUES ('format', ${FORMAT_VERSION}), ('write', 1), ('object', 5);
  INSERT INTO ${META.commits} (version, time) VALUES (0, now())`;

export function liveTable(table: { readonly id: number }): string {
  return `data.t${table.id}`;
}

export function historyTable(table: { readonly id: number }): string {
  return `data.h${table.id}`;
}

/** One of a dynamic table's hidden state tables. */
export function stateTable(tableId: number, index: number): string {
  return `data.s${tableId}_${index}`;
}

/** A backup that is being made is attached beside the database, and has tables of the same names. */
const OWN_DATA = "database_name = current_database() AND schema_name = 'data'";

/** A query for the names of all of a dynamic table's state tables. */
export function findStateTables(tableId: number): string {
  return `SELECT 'data.' || table_name AS name FROM duckdb_tables() WHERE ${OWN_DATA} AND starts_with(table_name, 's${tableId}_')`;
}

const STATE = '__state';

/** A hidden column of a dynamic table, which holds state beside the row that it gives. */
export function stateColumn(index: number): string {
  return `${STATE}${index}`;
}

/** A query for the `name` and `type` of each of a dynamic table's state columns. */
export function findStateColumns(table: StoredTable): string {
  return `SELECT column_name AS name, column_type AS type FROM (DESCRIBE ${liveTable(table)}) WHERE starts_with(column_name, '${STATE}')`;
}

/** A query for the `name` of each column that ALTER TABLE has added since the live table was made or copied. */
export function findAddedColumns(table: StoredTable): string {
  return `SELECT column_name AS name FROM duckdb_columns() WHERE ${OWN_DATA} AND table_name = 't${table.id}'
    QUALIFY column_index > max(column_index) FILTER (WHERE column_name = '${ROW}') OVER ()`;
}

export function columnName(column: Pick<Column, 'id'>): string {
  return `c${column.id}`;
}

/** The history table's column that keeps a column's old values under a former type. */
export function formerColumn(column: Pick<Column, 'id'>, { generation }: FormerType): string {
  return `${columnName(column)}_${generation}`;
}

export function columnNames(columns: readonly Pick<Column, 'id'>[]): string {
  return columns.map(columnName).join(', ');
}

/** The id of the table whose rows, or old images, the engine keeps under this name. */
export function readPhysicalTable(text: string): number | undefined {
  const id = /\bdata"?\.[th](\d+)$/.exec(text)?.[1];
  return id === undefined ? undefined : Number(id);
}

/** The table and column that the engine's `t7.c2` stands for. */
export function readPhysicalColumn(text: string): { tableId: number; columnId: number } | undefined {
  const match = /\bt(\d+)(?:_new)?\.c(\d+)\b/.exec(text);
  return match ? { tableId: Number(match[1]), columnId: Number(match[2]) } : undefined;
}

/** Takes apart the engine's `c1: 7, c2: x`. It names the columns only if the other row was stored before the statement. */
export function readPhysicalKey(text: string | undefined): { ids: number[]; values?: string } {
  const label = /(^|, )c(\d+): /g;
  return { ids: [...(text ?? '').matchAll(label)].map(([, , id]) => Number(id)), values: text?.replace(label, '$1') };
}

/** Every column of the live table, for a SELECT or an INSERT. */
export function imageColumns(table: StoredTable): string {
  return `${columnNames(table.columns)}, ${WRITE}, ${BORN}, ${ROW}`;
}

const HIDDEN = `${WRITE} BIGINT, ${BORN} BIGINT, ${ROW} BIGINT`;

type StateColumn = Pick<Column, 'name' | 'type'>;

function createLive(table: StoredTable, name: string, state: readonly StateColumn[] = []): string {
  const columns = table.columns.map(
    (column) => `${columnName(column)} ${column.type}${column.notNull ? ' NOT NULL' : ''}`,
  );
  const keys = new Set(
    uniqueKeys(table).map(({ columnIds }) => `UNIQUE (${columnNames(columnIds.map((id) => ({ id })))})`),
  );
  return `CREATE TABLE ${name} (${[...columns, HIDDEN, ...state.map((each) => `${each.name} ${each.type}`), ...keys].join(', ')})`;
}

function indexName(table: StoredTable, columnId: number): string {
  return `i${table.id}_${columnId}`;
}

/** Statements that index these columns, none of which may be among `findAddedColumns`. */
export function createIndexes(table: StoredTable, columnIds = indexedColumnIds(table)): string[] {
  return columnIds.map((id) => `CREATE INDEX ${indexName(table, id)} ON ${liveTable(table)} (${columnName({ id })})`);
}

export function dropIndexes(table: StoredTable, columnIds = indexedColumnIds(table)): string[] {
  return columnIds.map((id) => `DROP INDEX data.${indexName(table, id)}`);
}

/** Whether some SQL may leave rows for COMMIT to add to an index. One that is dropped takes them until then. */
export function appendsToIndex(catalog: Catalog, sql: string): boolean {
  for (const [, id] of sql.matchAll(/INTO data\.t(\d+)|DROP INDEX data\./g)) {
    const table = catalog.find(Number(id));
    if (!id || (isStored(table) && uniqueKeys(table).length + indexedColumnIds(table).length > 0)) return true;
  }
  return false;
}

/** Runs ALTERs of the live table and builds its indexes again, as DuckDB allows only ADD COLUMN while there is one. */
export function withoutIndexes(table: StoredTable, alterations: string): string {
  return [...dropIndexes(table), alterations, ...createIndexes(table)].join('; ');
}

export function createTables(table: StoredTable): string {
  const plain = table.columns.flatMap((column) => [
    `${columnName(column)} ${column.type}`,
    ...(column.formerTypes ?? []).map((former) => `${formerColumn(column, former)} ${former.type}`),
  ]);
  return `${[createLive(table, liveTable(table)), ...createIndexes(table)].join('; ')};
    CREATE TABLE ${historyTable(table)} (${plain.join(', ')}, ${HIDDEN}, ${DELETED_BY} BIGINT)`;
}

function draftTable(table: StoredTable): string {
  return `${liveTable(table)}_new`;
}

function swapInDraft(table: StoredTable): string {
  const swap = `DROP TABLE ${liveTable(table)}; ALTER TABLE ${draftTable(table)} RENAME TO t${table.id}`;
  return [swap, ...createIndexes(table)].join('; ');
}

/**
 * Copies the live rows into a table of this shape, as DuckDB cannot change the keys of one in place. `values` has the
 * SQL, by column id, of any that are not copied as they are. Of a dynamic table's state columns, only `state` are kept.
 */
export function rebuildLive(
  table: StoredTable,
  values: ReadonlyMap<number, string> = new Map(),
  state: readonly StateColumn[] = [],
): string {
  const [live, draft] = [liveTable(table), draftTable(table)];
  const columns = table.columns.map((column) => values.get(column.id) ?? columnName(column));
  return `${createLive(table, draft, state)};
    INSERT INTO ${draft} SELECT ${[...columns, WRITE, BORN, ROW, ...state.map(({ name }) => name)].join(', ')} FROM ${live};
    ${swapInDraft(table)}`;
}

/** Existing rows, and their old images, take the value of `fill`. */
export function addColumn(table: StoredTable, column: Column, fill?: string): string {
  const name = columnName(column);
  const statements = [liveTable(table), historyTable(table)].flatMap((physical) => [
    `ALTER TABLE ${physical} ADD COLUMN ${name} ${column.type}`,
    ...(fill ? [`ALTER TABLE ${physical} ALTER ${name} TYPE ${column.type} USING ${fill}`] : []),
  ]);
  const sql = [
    ...statements,
    ...(column.notNull ? [`ALTER TABLE ${liveTable(table)} ALTER ${name} SET NOT NULL`] : []),
  ].join('; ');
  return fill || column.notNull ? withoutIndexes(table, sql) : sql;
}

/**
 * A dropped column loses its NOT NULL and stays in the physical table, as DuckDB cannot drop one that stands before a
 * key. It is NULL from then on.
 */
export function setNotNull(table: StoredTable, column: Column, notNull: boolean): string {
  return withoutIndexes(
    table,
    `ALTER TABLE ${liveTable(table)} ALTER ${columnName(column)} ${notNull ? 'SET' : 'DROP'} NOT NULL`,
  );
}

/**
 * Copies the live rows with a new `value` in one column, whose new type is already in `table`. A row gets a new image
 * unless `isSame` holds for its new value. Run `copy`, which counts the images put in history, then `swap`.
 */
export function rewriteColumn(
  table: Table,
  column: Column,
  value: string,
  isSame: (fresh: string) => string,
  writeId: number,
): { copy: string; swap: string } {
  const [live, draft] = [liveTable(table), draftTable(table)];
  const columns = table.columns.map((each) => (each.id === column.id ? 'fresh' : columnName(each)));
  const replaced = `${live} SEMI JOIN (FROM ${draft} WHERE ${WRITE} = ${writeId}) USING (${BORN}, ${ROW})`;
  return {
    copy: `${createLive(table, draft)};
      INSERT INTO ${draft} SELECT ${columns.join(', ')}, CASE WHEN ${isSame('fresh')} THEN ${WRITE} ELSE ${writeId} END, ${BORN}, ${ROW}
        FROM (SELECT *, CAST(${value} AS ${column.type}) AS fresh FROM ${live});
      ${keepImages(table, writeId, replaced)}`,
    swap: swapInDraft(table),
  };
}

export function dropTables(table: StoredTable): string {
  return `DROP TABLE ${liveTable(table)}; DROP TABLE ${historyTable(table)}`;
}

/** Appends new rows. `rows` gives the columns in order, or by physical name if a unique `ordinal` is given. */
export function insertRows(table: StoredTable, writeId: number, rows: string, ordinal?: string): string {
  const values = ordinal ? columnNames(table.columns) : '*';
  return `INSERT INTO ${liveTable(table)} (${imageColumns(table)})
    SELECT ${values}, ${writeId}, ${writeId}, ${ordinal ?? 'row_number() OVER ()'} FROM (${rows})`;
}

/** Appends new images of existing rows. `rows` gives every column in order, then the row's identity. */
export function insertImages(table: StoredTable, writeId: number, rows: string): string {
  return `INSERT INTO ${liveTable(table)} (${columnNames(table.columns)}, ${BORN}, ${ROW}, ${WRITE}) SELECT *, ${writeId} FROM (${rows})`;
}

/** The name under which `retiring` offers the old images to the rest of the statement. */
export const RETIRED = 'retired';

/** Puts images that a write has deleted into history. `images` is what follows a FROM. */
export function keepImages(table: StoredTable, writeId: number, images: string): string {
  return `INSERT INTO ${historyTable(table)} (${imageColumns(table)}, ${DELETED_BY}) SELECT ${imageColumns(table)}, ${writeId} FROM ${images}`;
}

function removal(table: StoredTable, which: string): string {
  return `${RETIRED} AS MATERIALIZED (DELETE FROM ${liveTable(table)} AS target ${which} RETURNING *)`;
}

/**
 * Moves rows to history, in one statement so that no rowid is carried between two. `which` is the DELETE's USING and
 * WHERE, over the alias `target`.
 */
export function retireRows(table: StoredTable, writeId: number, which: string): string {
  return `WITH ${removal(table, which)} ${keepImages(table, writeId, RETIRED)}`;
}

/** Like `retireRows`, but returns CTEs for the WITH list of a larger statement. */
export function retiring(table: StoredTable, writeId: number, which: string): string {
  return `${removal(table, which)}, kept AS (${keepImages(table, writeId, RETIRED)})`;
}

/** For `retireRows`: the rows whose identities the query gives. */
export function byIdentity(identities: string): string {
  return `USING (${identities}) AS chosen(born, ordinal) WHERE target.${BORN} = chosen.born AND target.${ROW} = chosen.ordinal`;
}

function among(column: string, writeIds: readonly number[]): string {
  return `${column} >= ${writeIds.reduce((least, id) => Math.min(least, id))} AND ${column} IN (${writeIds.join(', ')})`;
}

/** Undoes writes of the open transaction: deletes the images that they added, and restores those that they removed. */
export function undoWrites(table: StoredTable, writeIds: readonly number[]): string {
  return `DELETE FROM ${liveTable(table)} WHERE ${among(WRITE, writeIds)};
    WITH back AS MATERIALIZED (DELETE FROM ${historyTable(table)} WHERE ${among(DELETED_BY, writeIds)} RETURNING *)
    INSERT INTO ${liveTable(table)} (${imageColumns(table)}) SELECT ${imageColumns(table)} FROM back WHERE NOT (${among(WRITE, writeIds)})`;
}

/** The images that some writes have left in the table, and those that they have removed, which have a `DELETED_BY`. */
export function imagesOfWrites(table: StoredTable, writeIds: readonly number[]): string {
  return `SELECT ${imageColumns(table)}, CAST(NULL AS BIGINT) AS ${DELETED_BY} FROM ${liveTable(table)} WHERE ${among(WRITE, writeIds)}
    UNION ALL SELECT ${imageColumns(table)}, ${DELETED_BY} FROM ${historyTable(table)} WHERE ${among(DELETED_BY, writeIds)}`;
}

/** Makes writes again from a table of their images. It fails if a row that they removed has been changed since. */
export function redoWrites(table: StoredTable, writeIds: readonly number[], images: string): string {
  const [columns, key] = [imageColumns(table), [WRITE, BORN, ROW]];
  const removed = `(FROM ${images} WHERE ${DELETED_BY} IS NOT NULL)`;
  const originals = `(FROM ${removed} WHERE NOT (${among(WRITE, writeIds)}))`;
  const conflict = raise('serialization_failure', quoteText('could not serialize access due to concurrent update'));
  return `WITH gone AS MATERIALIZED (DELETE FROM ${liveTable(table)} AS target USING ${originals} AS original
      WHERE ${key.map((name) => `target.${name} = original.${name}`).join(' AND ')} RETURNING 1)
    INSERT INTO ${historyTable(table)} (${columns}, ${DELETED_BY}) SELECT ${columns}, ${DELETED_BY} FROM ${removed}
    WHERE CASE WHEN (SELECT count(*) FROM gone) = (SELECT count(*) FROM ${originals}) THEN true ELSE ${conflict} END;
    INSERT INTO ${liveTable(table)} (${columns}) SELECT ${columns} FROM ${images} ANTI JOIN ${removed} USING (${key})
    WHERE ${DELETED_BY} IS NULL AND ${WRITE} IS NOT NULL ORDER BY ${key}`;
}

/** SQL for the text by which a row's lock is named. */
export function rowLockName(born = BORN, ordinal = ROW): string {
  return `${born} || ':' || ${ordinal}`;
}

/** A query of some locks' names, none of which has a blank. */
export function listedLockNames(names: readonly string[]): string {
  return `SELECT unnest(string_split(${quoteText(names.join(' '))}, ' '))`;
}

/** The rows that a write has left in the table, or with `removed` those that it moved to history. */
export function rowsOfWrite(table: StoredTable, writeId: number, removed = false): string {
  return `SELECT ${columnNames(table.columns)}, ${BORN} AS born, ${ROW} AS ordinal
    FROM ${removed ? historyTable(table) : liveTable(table)} WHERE ${removed ? DELETED_BY : WRITE} = ${writeId}`;
}

/** A scan through an index. DuckDB moves no other filter past the OFFSET, where it would keep the index from being used. */
export function rowsByKey(table: StoredTable, keyFilter: string): string {
  return `(FROM ${liveTable(table)} WHERE ${keyFilter} OFFSET 0)`;
}

/** The same for the WHERE of a DELETE. DuckDB hands no condition on several columns to the scan, so `condition` gets one more. */
export function whereByKey(keyFilter: string, condition: string): string {
  return `WHERE ${keyFilter} AND CASE WHEN ${BORN} IS NOT NULL THEN ${condition} END`;
}

/** The id of the column that the engine's text of a scan's only filter compares with constants. */
export function readKeyFilter(text: string): number | undefined {
  const id = /^(?:optional: )?\(c(\d+) (?:=|IN) /.exec(text)?.[1];
  return id === undefined ? undefined : Number(id);
}

/** How many rows `endOfTable` takes. */
export const END_ROWS = 65_536;

/** A query of how many rows the table has stored, the dead ones included. */
export function storedRows(table: StoredTable): string {
  return `SELECT estimated_size AS n FROM duckdb_tables() WHERE ${OWN_DATA} AND table_name = 't${table.id}'`;
}

/** Selects roughly the last, or the first, `END_ROWS` stored rows. Callers must not rely on which rows they get. */
export function endOfTable(table: StoredTable, stored: number, last: boolean): string {
  return `${liveTable(table)} WHERE ${last ? `rowid >= ${stored - END_ROWS}` : `rowid < ${END_ROWS}`}`;
}
