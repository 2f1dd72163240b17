/**
 * Recognizes queries of Postgres's catalog. They use syntax that DuckDB's grammar lacks, so they are recognized by the
 * names among their tokens.
 */

import { parseQuery } from '../queries/queries.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { isIdentifier, keyword, type Token } from '../syntax/lexer.ts';
import type { LockingClause } from '../tree/clauses.ts';
import type { CatalogQuery, RowQuery } from '../tree/statement.ts';
import { parseSubscribe } from './automation.ts';

const RELATIONS = new Set(
  `aggregate am amop amproc attrdef attribute auth_members authid available_extension_versions available_extensions cast
   class collation config constraint conversion cursors database db_role_setting default_acl depend description enum
   event_trigger extension file_settings foreign_data_wrapper foreign_server foreign_table group hba_file_rules index
   indexes inherits init_privs language largeobject largeobject_metadata locks matviews namespace opclass operator
   opfamily parameter_acl partitioned_table policies policy prepared_statements prepared_xacts proc publication
   publication_namespace publication_rel publication_tables range replication_origin replication_slots rewrite roles
   rules seclabel seclabels sequence sequences settings shadow shdepend shdescription shseclabel statistic statistic_ext
   stats stats_ext subscription subscription_rel tables tablespace timezone_abbrevs timezone_names transform trigger ts_config
   ts_config_map ts_dict ts_parser ts_template type user user_mapping user_mappings views`
    .split(/\s+/)
    .map((name) => `pg_${name}`),
);
const STATISTICS = /^pg_stat(io)?_/;
const FUNCTIONS =
  /^(pg_get_\w+|has_(foreign_data_wrapper|language|parameter|sequence|server|tablespace|type)_privilege|pg_\w+_is_visible|pg_(relation|table|indexes|total_relation|database)_size|pg_size_(pretty|bytes)|to_reg\w+|(obj|col|shobj)_description|format_type|current_schemas|parse_ident|pg_(cancel|terminate)_backend|pg_(backend_pid|blocking_pids|is_in_recovery|my_temp_schema|client_encoding|encoding_to_char|char_to_encoding|postmaster_start_time)|inet_(client|server)_(addr|port)|getdatabaseencoding)$/;
/** The planner also evaluates these functions, but only for arguments that are not OIDs or Postgres's own objects. */
const PRIVILEGES = /^(has_\w+_privilege|pg_has_role)$/;
const TYPES = /^(oid|reg(class|type|proc|procedure|namespace|role|oper|operator|collation|config))$/;
const CLAUSES = new Set(['select', 'from', 'join', 'table', 'where', 'group', 'order', 'having']);

/** Whether the arguments that follow hold an OID, or name something of Postgres's own. */
function asksOfPostgres(rest: readonly Token[]): boolean {
  const end = rest.findIndex(({ kind, value }) => kind === 'symbol' && '()'.includes(value));
  return rest
    .slice(0, end < 0 ? undefined : end)
    .some(({ kind, value }) => kind === 'number' || (kind === 'string' && /^(pg_|information_schema\.)/i.test(value)));
}

function namesCatalog(tokens: readonly Token[]): boolean {
  // For each open bracket, the clause that it is in.
  const clauses = [''];
  return tokens.some((token, i) => {
    if (keyword(token) === '(') clauses.push(clauses.at(-1) ?? '');
    else if (keyword(token) === ')') clauses.pop();
    else if (CLAUSES.has(keyword(token))) clauses.splice(-1, 1, token.value);
    if (!isIdentifier(token)) return false;
    const [name, after] = [token.value, keyword(tokens[i + 1])];
    if (name === 'information_schema' && after === '.') return true;
    const isQualified = tokens[i - 1]?.value === '.';
    if (isQualified && tokens[i - 2]?.value !== 'pg_catalog') return false;
    const before = tokens[i - (isQualified ? 3 : 1)]?.value ?? '';
    if (after === '(')
      return FUNCTIONS.test(name) || (PRIVILEGES.test(name) && asksOfPostgres(tokens.slice(i + 2, i + 10)));
    if (TYPES.test(name)) return before === '::' || (before === 'as' && after === ')' && name !== 'oid');
    const inFrom = ['from', 'join', 'table'].includes(clauses.at(-1) ?? '');
    const startsItem = isQualified || (inFrom && ['from', 'join', 'table', ',', '('].includes(before));
    return startsItem && (RELATIONS.has(name) || STATISTICS.test(name));
  });
}

function catalogQuery(cursor: Cursor): CatalogQuery | undefined {
  const tokens: Token[] = [];
  for (const ahead = cursor.fork(); !ahead.done; ) tokens.push(ahead.next());
  if (!namesCatalog(tokens)) return undefined;
  const names = new Set(tokens.filter(isIdentifier).map(({ value }) => value));
  return { kind: 'catalog query', text: cursor.source, at: cursor.at, names: [...names] };
}

/** The weaker forms differ only in what foreign keys may do, and there are none. */
const LOCKING = ['for update', 'for no key update', 'for share', 'for key share'] as const;

function parseLocking(cursor: Cursor): LockingClause | undefined {
  const { at } = cursor;
  const strength = cursor.acceptAny(LOCKING);
  if (!strength) return undefined;
  const of = cursor.accept('of') ? cursor.list(() => cursor.identifier()) : undefined;
  const wait = cursor.acceptAny(['nowait', 'skip locked']) ?? 'wait';
  cursor.refuse(LOCKING, 'a second ');
  return { mode: strength.endsWith('update') ? 'exclusive' : 'shared', of, wait, at };
}

/** Parses the rest of `cursor` as a query. A catalog query is kept as text, for Postgres to parse. */
export async function parseRowQuery(cursor: Cursor): Promise<RowQuery> {
  if (cursor.accept('subscribe')) return parseSubscribe(cursor);
  const catalog = catalogQuery(cursor);
  if (catalog) {
    cursor.rest();
    return catalog;
  }
  const before = cursor.until(...LOCKING);
  const locking = parseLocking(cursor);
  // Postgres also takes LIMIT and OFFSET after the locking clause.
  if (locking && !cursor.done && !cursor.seesAny(['limit', 'offset', 'fetch'])) cursor.fail();
  return { kind: 'query', query: await parseQuery(cursor.done ? before : before.followedBy(cursor.rest())), locking };
}
