/** Describes a table in PostgreSQL that rows are to be written to. */
import { quoteName } from '../../../parser/quote.ts';
import type { PostgresClient } from './client.ts';

export interface TargetName {
  readonly schema: string;
  readonly name: string;
}

export interface TargetColumn {
  readonly name: string;
  readonly number: number;
  /** As `format_type` spells it. */
  readonly type: string;
  /** The type under any domains, spelled in the same way, or `enum`. */
  readonly baseType: string;
  /** Set if an INSERT must give it a value. */
  readonly isRequired: boolean;
  readonly isGenerated: boolean;
  /** Set for GENERATED ALWAYS AS IDENTITY, which an INSERT can override and an UPDATE cannot. */
  readonly isIdentity: boolean;
  readonly comment: string | null;
}

export interface TargetTable {
  /** False for a view, a sequence and the like. */
  readonly isTable: boolean;
  /** Changes when the table is made again, truncated or rewritten, and when its server restarts or is another one. */
  readonly incarnation: string;
  readonly columns: readonly TargetColumn[];
  /** The column names of each unique index that covers all rows. */
  readonly uniqueKeys: readonly (readonly string[])[];
}

const DESCRIPTION = `SELECT c.relkind IN ('r', 'p') AS "isTable",
  concat_ws(':', current_database(), c.oid, c.relfilenode, extract(epoch FROM pg_postmaster_start_time())) AS incarnation,
  ARRAY(SELECT json_build_object(
      'name', attname, 'number', attnum, 'type', format_type(atttypid, atttypmod),
      'baseType', (WITH RECURSIVE under(id, modifier) AS (SELECT atttypid, atttypmod
          UNION ALL SELECT typbasetype, typtypmod FROM under JOIN pg_type t ON t.oid = id AND typtype = 'd')
        SELECT CASE typtype WHEN 'e' THEN 'enum' ELSE format_type(id, modifier) END
        FROM under JOIN pg_type t ON t.oid = id AND typtype <> 'd'),
      'isRequired', attnotnull AND NOT atthasdef AND attidentity = '',
      'isGenerated', attgenerated <> '', 'isIdentity', attidentity = 'a', 'comment', col_description(attrelid, attnum))
    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns,
  ARRAY(SELECT (SELECT json_agg(attname) FROM pg_attribute
      WHERE attrelid = c.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
    FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL) AS "uniqueKeys"
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = $1 AND relname = $2`;

export function quoteTarget({ schema, name }: TargetName): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

/** Undefined if nothing has that name. */
export async function describeTarget(
  client: PostgresClient,
  target: TargetName,
  signal: AbortSignal | undefined,
): Promise<TargetTable | undefined> {
  const query = { name: 'describe target', text: DESCRIPTION, values: [target.schema, target.name] };
  return (await client.rows<TargetTable>(`look up ${quoteTarget(target)} in PostgreSQL`, query, signal))[0];
}

export async function databaseEncoding(client: PostgresClient, signal: AbortSignal): Promise<string | undefined> {
  const what = "look up PostgreSQL's encoding";
  return (await client.rows<{ server_encoding: string }>(what, 'SHOW server_encoding', signal))[0]?.server_encoding;
}
