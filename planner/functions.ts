/** Which functions a query may call, and those that the server answers itself. */

import { call, cast, NULL, text } from '../parser/build.ts';
import { SqlError, unsupported } from '../parser/error.ts';
import type { Call, Expr } from '../parser/query.ts';
import { contains } from '../parser/walk.ts';
import { DATABASE } from '../storage/catalog.ts';
import { asSelectItem, SET_RULES } from './postgres/sets.ts';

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
   make_type get_type index_key`.split(/\s+/),
);
const ROW_MULTIPLIERS = ['unnest', 'unlist', ...Object.keys(SET_RULES)];
const CLOCK_WORDS = new Map([
  ['current_date', 'today'],
  ['current_timestamp', 'now'],
  ['current_time', 'get_current_time'],
  ['localtimestamp', 'current_localtimestamp'],
  ['localtime', 'current_localtime'],
]);

export interface SessionFacts {
  readonly user: string;
  readonly version: string;
  readonly schema?: string;
  /** Absent for background work, which has no settings. */
  readonly setting?: (name: string) => string;
  /** Changes a setting, and gives its new value. */
  readonly configure?: (name: string, value: string, local: boolean) => string;
  /** The role that logged in, if `user` may be another. */
  readonly login?: string;
}

export function checkTableFunction({ name, at }: Call): void {
  if (TABLE_FUNCTIONS.has(name)) return;
  const hint = 'Files are read from a volume: SELECT * FROM VOLUME name USING CSV.';
  throw new SqlError('insufficient_privilege', `the table function ${name} is not available`, {
    at,
    hint: name.startsWith('read_') ? hint : undefined,
  });
}

function sessionValue(name: string, facts: SessionFacts): Expr | undefined {
  const value = (of: string | undefined): Expr => cast(of === undefined ? NULL : text(of), 'VARCHAR');
  if (name === 'session_user') return value(facts.login ?? facts.user);
  if (name === 'current_user' || name === 'current_role') return value(facts.user);
  if (name === 'current_vcluster') return value(facts.setting?.('vcluster'));
  // Pools call it on release. No advisory lock can be taken, so none is held.
  if (name === 'pg_advisory_unlock_all') return value('');
  if (name === 'current_catalog') return value(DATABASE);
  return name === 'current_schema' ? value(facts.schema) : undefined;
}

/** These are answered before the statement runs, so their arguments must be known by then. */
function settingCall(
  { name, at, args }: Call,
  { setting, configure }: SessionFacts,
  parameters: readonly Expr[] | 'open',
): Expr {
  if (!setting) throw unsupported(`${name} in a stored query`, { at });
  const constant = (arg: Expr | undefined): string | undefined => {
    if (arg?.kind === 'cast') return constant(arg.operand);
    if (arg?.kind === 'parameter') return parameters === 'open' ? undefined : constant(parameters[arg.index - 1]);
    if (arg && arg.kind !== 'literal') throw unsupported(`${name} of anything but constants`, { at });
    return arg?.type === 'null' ? undefined : arg?.text;
  };
  const [which, second, third] = args.map(constant);
  const isOn = (flag: string | undefined): boolean => /^(t|true|on)$/i.test(flag ?? '');
  try {
    const value =
      which && (name === 'current_setting' ? setting(which) : configure?.(which, second ?? '', isOn(third)));
    return cast(value === undefined ? NULL : text(value), 'VARCHAR');
  } catch (error) {
    if (name === 'current_setting' && isOn(second)) return cast(NULL, 'VARCHAR');
    throw error;
  }
}

/** Refuses a function that is off limits, and gives the value of one that describes the session. */
export function serverFunction(
  { name, at, args }: Call,
  facts: SessionFacts,
  parameters: readonly Expr[] | 'open',
): Expr | undefined {
  if (name === 'current_setting' || name === 'set_config')
    return settingCall({ kind: 'call', name, at, args }, facts, parameters);
  if (ENGINE_FUNCTIONS.has(name))
    throw new SqlError('insufficient_privilege', `the function ${name} is not available`, { at });
  if (args.length > 0) return undefined;
  const clock = CLOCK_WORDS.get(name);
  if (clock) return call(clock);
  return name === 'version'
    ? cast(text(facts.version), 'VARCHAR')
    : sessionValue(name === 'current_database' ? 'current_catalog' : name, facts);
}

/** Whether an expression in a select list gives any number of rows for each one that it reads. */
export function multipliesRows(expr: Expr): boolean {
  return contains(expr, (part) => part.kind === 'call' && ROW_MULTIPLIERS.includes(part.name));
}

/** Refuses such an expression where it would drop or copy a table's row. */
export function oneValue(expr: Expr): Expr {
  if (multipliesRows(asSelectItem(expr)))
    throw unsupported('a set-returning function in an assignment or a MERGE condition');
  return expr;
}
