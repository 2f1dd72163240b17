/** Reads the definitions of tables from PostgreSQL's catalog. */

import { displayName, quoteName, quoteText } from '../../../parser/quote.ts';
import type { SourceName, SourceTable } from '../../catalog/mirrors.ts';
import type { PostgresClient } from './client.ts';
import { type Field, fieldOf, NULL_FIELD } from './pgoutput.ts';

/** A table of the source, and what decides whether it can be mirrored. */
export interface FoundTable {
  readonly table: SourceTable;
  /** Its `relkind`. */
  readonly kind: string;
  /** The table or partition, if any, whose changes would not identify their rows, and one that is foreign or unlogged. */
  readonly unidentified?: string;
  readonly unlogged?: string;
  /** Whether it has REPLICA IDENTITY FULL. */
  readonly isFull: boolean;
  readonly isReadable: boolean;
  readonly isOwned: boolean;
  readonly hasRowSecurity: boolean;
  readonly hasChildren: boolean;
  readonly generated?: readonly string[];
  readonly estimatedRows: number;
}

export function sourceName({ schema, name }: SourceName): string {
  return `${displayName(schema)}.${displayName(name)}`;
}

/** The table in SQL, without any that inherit from it. A partitioned table has no rows of its own. */
export function ownRows({ schema, name, isPartitioned }: SourceTable): string {
  return `${isPartitioned ? '' : 'ONLY '}${quoteName(schema)}.${quoteName(name)}`;
}

/** The type below a column's domains and arrays. */
const BASE_TYPE = `WITH RECURSIVE chain(id, modifier, arrays, depth) AS (
    SELECT a.atttypid, a.atttypmod, 0, 0
    UNION ALL
    SELECT CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END,
      CASE WHEN modifier < 0 THEN typtypmod ELSE modifier END, arrays + (typtype <> 'd')::int, depth + 1
    FROM chain JOIN pg_type ON oid = id WHERE typtype = 'd' OR typoutput = 'array_out'::regproc AND typdelim = ',')
  SELECT * FROM chain ORDER BY depth DESC LIMIT 1`;

/** A digest of the labels and attributes of a type and of every type within it. PostgreSQL has multiranges only from 14 on. */
const DEFINITION = `WITH RECURSIVE within(id) AS (
    SELECT t.oid UNION SELECT part FROM within JOIN pg_type w ON w.oid = id CROSS JOIN LATERAL (
      VALUES (w.typbasetype), (w.typelem) UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = w.typrelid
      UNION ALL SELECT rngsubtype FROM pg_range r
        WHERE w.typtype IN ('r', 'm') AND w.oid IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)) parts(part))
  SELECT md5(string_agg(version, ' ' ORDER BY id, place)) FROM within JOIN pg_type w ON w.oid = id CROSS JOIN LATERAL (
    SELECT e.oid::int8, e.xmin::text FROM pg_enum e WHERE enumtypid = id
    UNION ALL SELECT f.attnum, f.xmin::text FROM pg_attribute f WHERE f.attrelid = w.typrelid) versions(place, version)`;

/** An array of a domain over an array has no form here but text. */
const COLUMNS = `SELECT json_agg(json_build_object('number', attnum, 'name', attname, 'typeOid', atttypid::int8,
    'declared', format_type(atttypid, atttypmod), 'xmin', a.xmin::text, 'modifier', modifier,
    'base', CASE WHEN typnamespace = 'pg_catalog'::regnamespace AND arrays < 2 THEN typname END,
    'dimensions', CASE WHEN arrays = 1 THEN greatest(attndims, 1) ELSE 0 END,
    'definition', CASE WHEN typtype <> 'b' THEN (${DEFINITION}) END
  ) ORDER BY attnum)
  FROM pg_attribute a CROSS JOIN LATERAL (${BASE_TYPE}) base JOIN pg_type t ON t.oid = base.id
  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    AND coalesce(published -> 'attnames' ? attname, true)`;

/** The index that identifies rows. A deferrable key does not, as two rows may share it for a while. */
const KEY = `SELECT array_agg(attname ORDER BY place) AS names, min(k.oid::int8) AS oid
  FROM pg_index i CROSS JOIN unnest(indkey) WITH ORDINALITY AS part(number, place)
    JOIN pg_attribute ON attrelid = indrelid AND attnum = number
    LEFT JOIN pg_constraint k ON conrelid = indrelid AND conindid = indexrelid AND contype = 'p'
  WHERE indrelid = c.oid AND indimmediate AND indisvalid AND place <= indnkeyatts
    AND CASE WHEN c.relreplident = 'i' THEN indisreplident ELSE indisprimary END
  HAVING bool_and(attgenerated = '')`;

const IS_IDENTIFIED = `relreplident = 'f' OR key.names IS NOT NULL
  AND CASE WHEN c.relkind = 'p' THEN relreplident = 'd' AND c.relreplident <> 'i' ELSE relreplident <> 'n' END`;

/** A table with its partitions. `pg_partition_tree` would wait for their locks. */
const PARTS = `WITH RECURSIVE tree(id, attachment) AS (
    SELECT c.oid, NULL UNION ALL SELECT inhrelid, i.xmin::text FROM tree JOIN pg_inherits i ON inhparent = id WHERE c.relkind = 'p')
  SELECT json_object_agg(oid, relfilenode::int8 ORDER BY oid) FILTER (WHERE relkind <> 'p') AS files,
    json_object_agg(oid, attachment ORDER BY oid) FILTER (WHERE oid <> c.oid) AS attachments,
    min(relnamespace::regnamespace || '.' || quote_ident(relname)) FILTER (WHERE (relkind <> 'p' OR oid = c.oid) AND NOT (${IS_IDENTIFIED})) AS unidentified,
    min(relnamespace::regnamespace || '.' || quote_ident(relname)) FILTER (WHERE relkind = 'f' OR relpersistence <> 'p') AS unlogged,
    coalesce(sum(greatest(reltuples, 0)::float8) FILTER (WHERE relkind <> 'p'), 0) AS estimate
  FROM tree JOIN pg_class ON oid = id`;

/**
 * The rows of the catalog that publish a table. One that the publication does not name can also leave it by being unlogged,
 * or moved to another schema or parent. Its schema's entry is found through `pg_depend`, as PostgreSQL has a table of those only from 15 on.
 */
const MEMBERSHIP = `SELECT concat_ws(' ', p.oid, p.xmin, CASE WHEN r.oid IS NOT NULL THEN r.oid::text ELSE concat_ws(' ', c.relfilenode,
    (SELECT min(d.xmin::text) FROM pg_depend d WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refobjid = n.oid),
    (SELECT min(i.xmin::text) FROM pg_inherits i WHERE inhrelid = c.oid),
    (SELECT max(oid) FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid IN (SELECT pg_partition_ancestors(c.oid))),
    (SELECT max(d.objid) FROM pg_depend d JOIN pg_depend e USING (classid, objid)
      WHERE d.refclassid = p.tableoid AND d.refobjid = p.oid AND e.refclassid = n.tableoid AND e.refobjid = n.oid)) END)
  FROM pg_publication p LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid WHERE pubname = published ->> 'pubname'`;

/** Gives undefined in the place of a table that does not exist. */
export async function findTables(
  client: PostgresClient,
  names: readonly SourceName[],
  publication: string,
  signal?: AbortSignal,
): Promise<(FoundTable | undefined)[]> {
  if (names.length === 0) return [];
  const wanted = names.map(({ schema, name }, i) => `(${i}, ${quoteText(schema)}::name, ${quoteText(name)}::name)`);
  const rows = await client.rows<{ place: number; found: FoundTable }>(
    "read the source's catalog",
    `WITH listed AS MATERIALIZED (
      SELECT schemaname, tablename, to_jsonb(pt) AS published FROM pg_publication_tables pt WHERE pubname = ${quoteText(publication)})
    SELECT wanted.place, json_strip_nulls(json_build_object(
      'table', json_build_object('oid', c.oid::int8, 'schema', nspname, 'name', c.relname, 'lastNumber', c.relnatts,
        'columns', coalesce((${COLUMNS}), '[]'), 'key', coalesce(key.names, '{}'), 'keyOid', key.oid,
        'isPartitioned', c.relkind = 'p', 'files', coalesce(files, '{}'), 'filter', published ->> 'rowfilter',
        'attachments', attachments, 'membership', (${MEMBERSHIP})),
      'kind', c.relkind, 'unidentified', unidentified, 'unlogged', unlogged, 'estimatedRows', estimate,
      'isReadable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
      'isOwned', pg_has_role(c.relowner, 'USAGE'), 'hasRowSecurity', row_security_active(c.oid),
      'isFull', c.relreplident = 'f', 'hasChildren', c.relkind = 'r' AND c.relhassubclass,
      'generated', (SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped)
    )) AS found
    FROM (VALUES ${wanted.join(', ')}) wanted(place, schema_name, table_name)
      JOIN pg_namespace n ON nspname = schema_name JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = table_name
      LEFT JOIN listed ON schemaname = schema_name AND tablename = table_name
      LEFT JOIN LATERAL (${KEY}) key ON true CROSS JOIN LATERAL (${PARTS}) parts`,
    signal,
  );
  const byPlace = new Map(rows.map(({ place, found }) => [place, found]));
  return names.map((_, i) => byPlace.get(i));
}

/** The tables of a publication, or else of a schema, where a partitioned table stands for its partitions. */
export function listTables(
  client: PostgresClient,
  of: { readonly publication?: string; readonly schema?: string },
  signal?: AbortSignal,
): Promise<SourceName[]> {
  const all =
    of.publication === undefined
      ? `SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p') AND NOT relispartition`
      : `SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = ${quoteText(of.publication)}`;
  const condition = of.schema === undefined ? 'true' : `schema = ${quoteText(of.schema)}`;
  return client.rows(
    "list the source's tables",
    `SELECT * FROM (${all}) t(schema, name) WHERE ${condition} ORDER BY 1, 2`,
    signal,
  );
}

/**
 * By name, the value that some new columns have in the rows from before they were added. Undefined if that is not one
 * known value, as when the table has been rewritten since `table` was read.
 */
export async function initialValues(
  client: PostgresClient,
  table: SourceTable,
  columns: readonly string[],
  signal: AbortSignal,
): Promise<Map<string, Field> | undefined> {
  const rows = await client.rows<{ oid: number; file: number; name: string; initial: (string | null)[] | null }>(
    "read the source's catalog",
    `SELECT c.oid, relfilenode AS file, attname AS name, attmissingval::text::text[] AS initial
     FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
     WHERE c.oid = ANY ('{${Object.keys(table.files)}}') AND attname IN (${columns.map(quoteText)})`,
    signal,
  );
  const values = new Map<string, Field>();
  for (const { oid, file, name, initial } of rows) {
    const [text = null, ...more] = initial ?? [];
    const field = text === null ? NULL_FIELD : fieldOf(text);
    if (table.files[oid] !== file || more.length > 0 || (values.get(name) ?? field) !== field) return undefined;
    values.set(name, field);
  }
  return values.size === columns.length ? values : undefined;
}
