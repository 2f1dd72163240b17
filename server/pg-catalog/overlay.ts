/**
 * What turns a new Postgres database into the mirror: Penstock's names, and catalog functions that answer with
 * Penstock's facts. Those facts arrive with each query, as JSON in one setting.
 */
import { quoteText } from '../../parser/quote.ts';
import { ADMINISTRATOR, DATABASE } from '../../storage/catalog/catalog.ts';

export const FACTS = 'penstock.facts';
/** The SQLSTATE of the notice by which a query asks to stop another session. */
export const SIGNAL = 'PS001';

/**
 * A user's expression or query need not be valid in Postgres, and must not run there. The mirror holds it as this
 * constant, which the functions that print definitions turn back into the text.
 */
export function wrapped(text: string): string {
  return `'penstock:${Buffer.from(text).toString('hex')}'`;
}

/** Matches a wrapped text where it starts a default or a check, or ends a view. Elsewhere it is part of a name. */
const WRAPPED = String.raw`(?:^(?:CHECK )?|WHERE (?=[^"]*;$))\(*'penstock:([0-9a-f]*)'::text`;
const unwrapped = (call: string, before = '', after = ''): string =>
  `SELECT coalesce(${quoteText(before)} || convert_from(decode(substring(printed FROM ${quoteText(WRAPPED)}), 'hex'), 'UTF8') || ${quoteText(after)}, printed)
   FROM ${call} AS printed`;
const measure = (part: string, otherwise: string): string =>
  `SELECT coalesce(penstock_fact('tables', $1::oid::text, '${part}')::bigint, ${otherwise})`;
const setting = `penstock_fact('settings', lower($1))`;

/** By signature: the result type and the new body, in which `@` is the function as it was. */
const FUNCTIONS: Readonly<Record<string, readonly [string, string]>> = {
  'pg_get_expr(pg_node_tree, oid)': ['text', unwrapped('@($1, $2)')],
  'pg_get_expr(pg_node_tree, oid, boolean)': ['text', unwrapped('@($1, $2, $3)')],
  'pg_get_constraintdef(oid)': ['text', unwrapped('@($1)', 'CHECK ((', '))')],
  'pg_get_constraintdef(oid, boolean)': ['text', unwrapped('@($1, $2)', 'CHECK (', ')')],
  'pg_get_viewdef(oid)': ['text', unwrapped('@($1)', ' ', ';')],
  'pg_get_viewdef(oid, boolean)': ['text', unwrapped('@($1, $2)', ' ', ';')],
  'pg_get_viewdef(oid, integer)': ['text', unwrapped('@($1, $2)', ' ', ';')],
  'pg_get_viewdef(text)': ['text', unwrapped('@($1)', ' ', ';')],
  'pg_get_viewdef(text, boolean)': ['text', unwrapped('@($1, $2)', ' ', ';')],
  'pg_relation_size(regclass)': ['bigint', measure('bytes', '@($1)')],
  'pg_relation_size(regclass, text)': ['bigint', measure('bytes', '@($1, $2)')],
  'pg_table_size(regclass)': ['bigint', measure('bytes', '@($1)')],
  'pg_total_relation_size(regclass)': ['bigint', measure('total', '@($1)')],
  'pg_stat_get_live_tuples(oid)': ['bigint', measure('rows', '0')],
  'pg_database_size(oid)': ['bigint', `SELECT penstock_fact('bytes')::bigint`],
  'pg_database_size(name)': ['bigint', `SELECT penstock_fact('bytes')::bigint`],
  'version()': ['text', `SELECT penstock_fact('version')`],
  'pg_backend_pid()': ['integer', `SELECT penstock_fact('pid')::integer`],
  'pg_blocking_pids(integer)': ['integer[]', `SELECT coalesce(penstock_fact('blockers', $1::text), '{}')::integer[]`],
  'pg_postmaster_start_time()': ['timestamptz', `SELECT penstock_fact('started')::timestamptz`],
  'pg_conf_load_time()': ['timestamptz', `SELECT penstock_fact('started')::timestamptz`],
  'inet_client_addr()': ['inet', `SELECT penstock_fact('ends', 'address')::inet`],
  'inet_client_port()': ['integer', `SELECT penstock_fact('ends', 'port')::integer`],
  'inet_server_addr()': ['inet', `SELECT penstock_fact('ends', 'serverAddress')::inet`],
  'inet_server_port()': ['integer', `SELECT penstock_fact('ends', 'serverPort')::integer`],
  'current_setting(text)': ['text', `SELECT coalesce(${setting}, @($1))`],
  'current_setting(text, boolean)': ['text', `SELECT coalesce(${setting}, @($1, $2))`],
  'pg_cancel_backend(integer)': ['boolean', `SELECT penstock_signal($1, 'cancel')`],
  'pg_terminate_backend(integer, bigint)': ['boolean', `SELECT penstock_signal($1, 'terminate')`],
};

const nameOf = (signature: string): string => signature.slice(0, signature.indexOf('('));
const REPLACED = [...new Set(Object.keys(FUNCTIONS).map(nameOf))].join('|');

const renames = Object.keys(FUNCTIONS).map(
  (signature) => `ALTER FUNCTION ${signature} RENAME TO penstock_${nameOf(signature)};`,
);
const definitions = Object.entries(FUNCTIONS).map(
  ([signature, [type, body]]) =>
    `CREATE FUNCTION pg_catalog.${signature.replace('bigint)', 'bigint DEFAULT 0)')} RETURNS ${type} LANGUAGE sql STRICT
     ${body.includes('penstock_signal') ? 'VOLATILE' : 'STABLE'} AS ${quoteText(body.replaceAll('@', `penstock_${nameOf(signature)}`))};`,
);

export const OVERLAY = `
  CREATE TEMP TABLE callers AS SELECT relnamespace::regnamespace || '.' || relname AS name, pg_get_viewdef(oid) AS query FROM pg_class
    WHERE relkind = 'v' AND pg_get_viewdef(oid) ~ '(${REPLACED})\\(';
  ${renames.join('\n')}
  CREATE FUNCTION pg_catalog.penstock_fact(VARIADIC path text[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
    BEGIN RETURN nullif(penstock_current_setting('${FACTS}', true), '')::jsonb #>> path; END $$;
  CREATE FUNCTION pg_catalog.penstock_signal(target integer, verb text) RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE may text := penstock_fact('stoppable', target::text);
    BEGIN
      IF may IS NULL THEN RAISE WARNING 'PID % is not a PostgreSQL backend process', target; RETURN false; END IF;
      IF may <> 'true' THEN RAISE insufficient_privilege USING MESSAGE = format('permission denied to %s that session', verb); END IF;
      RAISE NOTICE '% %', verb, target USING ERRCODE = '${SIGNAL}';
      RETURN true;
    END $$;
  ${definitions.join('\n')}
  DO $$ DECLARE caller record; BEGIN
    FOR caller IN SELECT * FROM callers LOOP EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', caller.name, caller.query); END LOOP;
    EXECUTE format('CREATE OR REPLACE VIEW pg_catalog.pg_settings AS SELECT %s FROM pg_show_all_settings()', (
      SELECT string_agg(CASE attname WHEN 'setting' THEN $sql$coalesce(penstock_fact('settings', lower(name)), setting) AS setting$sql$ ELSE quote_ident(attname) END, ', ' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = 'pg_settings'::regclass));
    EXECUTE format($sql$CREATE OR REPLACE VIEW pg_catalog.pg_stat_activity AS SELECT * FROM jsonb_to_recordset(penstock_fact('activity')::jsonb) AS a(%s)$sql$, (
      SELECT string_agg(format('%I %s', attname, atttypid::regtype), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'pg_stat_activity'::regclass));
  END $$;
  DROP TABLE callers;
  -- Clients of release 15 read this column, and "d.daticulocale" can also be a call.
  CREATE FUNCTION pg_catalog.daticulocale(pg_database) RETURNS text LANGUAGE sql AS 'SELECT NULL::text';
  CREATE FUNCTION pg_catalog.colliculocale(pg_collation) RETURNS text LANGUAGE sql AS 'SELECT $1.colllocale';
  -- It could change the role.
  REVOKE EXECUTE ON FUNCTION set_config(text, text, boolean) FROM PUBLIC;
  DROP SCHEMA public;
  DELETE FROM pg_database WHERE datistemplate;
  DELETE FROM pg_shdescription;
  UPDATE pg_database SET datname = '${DATABASE}';
  UPDATE pg_authid SET rolname = '${ADMINISTRATOR}', rolpassword = NULL WHERE rolsuper;
  CHECKPOINT`;
