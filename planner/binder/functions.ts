/** Which functions a query may call, and those that the server answers itself. */

import { SqlError, unsupported } from '../../parser/error.ts';
import { printExpr } from '../../parser/printing/printer.ts';
import { quoteName } from '../../parser/quote.ts';
import { call, cast, text } from '../../parser/tree/build.ts';
import type { Call, Expr, Select, SelectItem } from '../../parser/tree/query.ts';
import { DATABASE } from '../../storage/catalog/catalog.ts';
import { atTime, isClock } from '../expressions/clock.ts';
import { asSelectItem, multipliesRows } from '../postgres/arrays/sets.ts';
import type { BindContext } from './context.ts';
import { sessionFunction } from './session-functions.ts';

/** Every other table function of DuckDB's reads files, hidden tables or the engine's state. */
const TABLE_FUNCTIONS = new Set([
  'generate_series',
  'range',
  'unnest',
  'json_each',
  'json_tree',
  'repeat',
  'repeat_row',
  'pg_timezone_names',
]);
/** Scalar functions that read or change the engine's own catalog, settings or logs. */
const ENGINE_FUNCTIONS = new Set(
  `getvariable nextval currval setval stats write_log current_query json_serialize_plan json_serialize_sql
   json_deserialize_sql pg_get_viewdef pg_get_constraintdef format_type get_block_size in_search_path current_schemas
   make_type get_type index_key current_connection_id current_query_id current_transaction_id`.split(/\s+/),
);
/** The session answers these before it binds a query. Its groups are `try`, `xact`, the verb and `shared`. */
export const ADVISORY = /^pg_(try_)?advisory_(xact_)?(lock|unlock|unlock_all)(_shared)?$/;

const CLOCK_WORDS = new Map([
  ['current_date', 'today'],
  ['current_timestamp', 'now'],
  ['current_time', 'get_current_time'],
  ['localtimestamp', 'current_localtimestamp'],
  ['localtime', 'current_localtime'],
]);

export function checkTableFunction({ name, at }: Call): void {
  if (TABLE_FUNCTIONS.has(name)) return;
  const hint = 'Files are read from a volume: SELECT * FROM VOLUME name USING CSV.';
  throw new SqlError('insufficient_privilege', `the table function ${name} is not available`, {
    at,
    hint: name.startsWith('read_') ? hint : undefined,
  });
}

/** Refuses a function that is off limits, and gives the value of one that describes the server or the session. */
export async function serverFunction(asked: Call, context: BindContext): Promise<Expr | undefined> {
  const { name, at, args } = asked;
  if (ENGINE_FUNCTIONS.has(name))
    throw new SqlError('insufficient_privilege', `the function ${name} is not available`, { at });
  if (ADVISORY.test(name))
    throw unsupported(`${name} here`, { at, hint: 'Call it as an item of a SELECT that has no FROM and no WHERE.' });
  const { now, detached } = context.facts;
  const clock = args.length === 0 ? (CLOCK_WORDS.get(name) ?? name) : '';
  if (now !== undefined && isClock(clock) && !context.isStored && !detached) return atTime(call(clock), now);
  const ofSession = sessionFunction(asked, context);
  if (ofSession || args.length > 0) return ofSession;
  if (CLOCK_WORDS.has(name)) return call(clock);
  if (name === 'version') return cast(text(context.facts.version), 'VARCHAR');
  return name === 'current_database' || name === 'current_catalog' ? cast(text(DATABASE), 'VARCHAR') : undefined;
}

/** Postgres expands a set that DISTINCT ON does not compare after it has chosen the rows, and DuckDB before. */
export function checkDistinctOn({ items, distinctOn = [] }: Select): void {
  const isKey = ({ expr, alias }: SelectItem, place: number): boolean =>
    distinctOn.some((key) => [printExpr(expr), String(place + 1), alias && quoteName(alias)].includes(printExpr(key)));
  if (distinctOn.length > 0 && items.some((item, i) => multipliesRows(item.expr) && !isKey(item, i)))
    throw unsupported('a set-returning function in the select list of DISTINCT ON', {
      hint: 'Choose the rows in a subquery, and call the function on its result.',
    });
}

/** Refuses a set-returning expression in a place where it would drop or duplicate a table's row. */
export function oneValue(expr: Expr): Expr {
  if (multipliesRows(asSelectItem(expr)))
    throw unsupported('a set-returning function in an assignment or a MERGE condition');
  return expr;
}
