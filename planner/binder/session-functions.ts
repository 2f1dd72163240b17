/**
 * The functions that describe the session. A statement is bound afresh for each run, views included, so each of them
 * becomes a constant with the value for the session that runs it.
 */

import { failedWith, SqlError, unsupported } from '../../parser/error.ts';
import { RAISABLE } from '../../parser/quote.ts';
import { cast, NULL, text } from '../../parser/tree/build.ts';
import type { Call, Expr, Select } from '../../parser/tree/query.ts';
import { contains } from '../../parser/tree/walk.ts';
import { isStoredQuery, leavesOf, outwards, type Scope, typesIn } from '../expressions/scope.ts';
import { sql, unless } from '../expressions/template.ts';
import { fromColumns, isSameName } from '../postgres/scoping/from-columns.ts';
import type { BindContext, SessionInfo } from './context.ts';

type CallSite = Pick<Call, 'name' | 'at'>;

const VALUES = new Map<string, (facts: SessionInfo) => string | undefined>([
  ['current_user', ({ user }) => user],
  ['current_role', ({ user }) => user],
  ['user', ({ user }) => user],
  ['session_user', ({ login, user }) => login ?? user],
  ['current_schema', ({ schema }) => schema],
  ['current_vcluster', ({ setting }) => setting?.('vcluster')],
]);

export function requireSession({ detached: what }: SessionInfo, { name, at }: CallSite): void {
  if (what === undefined) return;
  throw unsupported(`${name} in ${what}`, {
    at,
    detail: 'It depends on the querying session, and there is none. A view that the query reads counts too.',
    hint: 'Store what all roles share, and call it in a view of that.',
  });
}

/**
 * An expression that raises `error` only if it is evaluated, as in Postgres: a view can be made, and a statement
 * prepared, before the role or the setting that it names exists. `sample` gives it its type.
 */
export function failing(error: unknown, sample: Expr): Promise<Expr> {
  const condition = RAISABLE.find((each) => failedWith(error, each));
  if (!condition || !(error instanceof SqlError)) throw error;
  return sql(unless('true', condition, '$1', '$2'), text(error.message), sample);
}

function textValue(value: string | undefined): Expr {
  return cast(value === undefined ? NULL : text(value), 'VARCHAR');
}

/** Settings are read and changed before the statement runs, so the arguments must be known by then. */
function constantsOf({ name, at, args }: Call, parameters: BindContext['parameters']): (string | undefined)[] {
  const constant = (arg: Expr | undefined): string | undefined => {
    if (arg?.kind === 'cast') return constant(arg.operand);
    if (arg?.kind === 'parameter') return parameters === 'open' ? undefined : constant(parameters[arg.index - 1]);
    if (arg && arg.kind !== 'literal') throw unsupported(`${name} of anything but constants`, { at });
    return arg?.type === 'null' ? undefined : arg?.text;
  };
  return args.map(constant);
}

function isOn(flag: string | undefined): boolean {
  return /^\s*(t|tr|tru|true|y|ye|yes|on|1)\s*$/i.test(flag ?? '');
}

function currentSetting(asked: Call, { facts, access, parameters }: BindContext): Expr | Promise<Expr> {
  requireSession(facts, asked);
  if (!facts.setting) throw unsupported('current_setting in background work', { at: asked.at });
  const given = constantsOf(asked, parameters);
  const [name, isMissingOk] = given;
  if (name === undefined || given.includes(undefined)) return textValue(undefined);
  // The answer must reflect SET ROLE and ALTER ROLE, which the stored setting does not.
  if (name.toLowerCase() === 'is_superuser') return textValue(access.isSuperuser ? 'on' : 'off');
  try {
    return textValue(facts.setting(name));
  } catch (error) {
    return isOn(isMissingOk) ? textValue(undefined) : failing(error, textValue(''));
  }
}

function setConfig(asked: Call, { facts: { configure }, parameters }: BindContext): Expr {
  if (!configure) throw unsupported('set_config in a stored query', { at: asked.at });
  const [name, value = '', isLocal] = constantsOf(asked, parameters);
  return textValue(name === undefined ? undefined : configure(name, value, isOn(isLocal)));
}

/** `set_config` takes effect while its statement is bound, so it cannot depend on a row or a condition. */
export function checkSettersAlwaysRun({ items, from, where, having }: Select): void {
  const sets = (expr: Expr): boolean => contains(expr, (part) => part.kind === 'call' && part.name === 'set_config');
  const chooses = (part: Expr): boolean =>
    part.kind === 'form' && ['CASE', 'COALESCE'].includes(part.form) && sets(part);
  const isConditional = ({ expr }: Select['items'][number]): boolean =>
    sets(expr) && ((from ?? where ?? having) !== undefined || contains(expr, chooses));
  if (items.some(isConditional) || (where && sets(where)))
    throw unsupported('set_config that depends on a row or a condition', { hint: 'Call it in a SELECT of its own.' });
}

export function noSuchForm({ name, args, at }: Call): SqlError {
  return new SqlError('undefined_function', `function ${name} does not take ${args.length} arguments`, { at });
}

/** The value of a session function, or undefined for any other function. The call's arguments are not bound. */
export function sessionFunction(asked: Call, context: BindContext): Expr | Promise<Expr> | undefined {
  const { name, args } = asked;
  if (name === 'current_setting') {
    if (args.length < 1 || args.length > 2) throw noSuchForm(asked);
    return currentSetting(asked, context);
  }
  if (name === 'set_config') {
    if (args.length !== 3) throw noSuchForm(asked);
    return setConfig(asked, context);
  }
  const value = args.length === 0 ? VALUES.get(name) : undefined;
  if (!value) return undefined;
  requireSession(context.facts, asked);
  return textValue(value(context.facts));
}

/** Refuses a quoted name such as "current_user" that is no column, as DuckDB would call its own function. */
export async function checkNotSessionName(
  column: Extract<Expr, { kind: 'column' }>,
  scope: Scope,
  { describe }: BindContext,
): Promise<void> {
  const [name = '', second] = column.path;
  if (second !== undefined || !(VALUES.has(name.toLowerCase()) || isSameName(name, 'current_catalog'))) return;
  // A scope with no FROM and no outputs is a set operation's ORDER BY, which names result columns.
  if (!scope.from && !scope.outputs) return;
  for (const level of outwards(scope)) {
    const columns = level.from ? await fromColumns(level.from, level, describe) : [];
    const others = [
      ...(level.variables ?? []),
      ...(level.outputs ?? []),
      ...leavesOf(level.from).map(({ alias }) => alias),
    ];
    if (!columns || [...columns.map((each) => each.name), ...others].some((each) => isSameName(each, name))) return;
  }
  throw new SqlError('undefined_column', `column "${name}" does not exist`, { at: column.at });
}

async function hasUserColumn(scope: Scope, { describe }: BindContext): Promise<boolean> {
  for (const level of outwards(scope)) {
    if (level.outputs?.includes('user')) return true;
    for (const { alias = 'unnamed_subquery' } of leavesOf(level.from))
      if (await typesIn(level, describe)({ kind: 'column', path: [alias, 'user'] })) return true;
  }
  return false;
}

/**
 * Binds the unquoted word USER, which Postgres always takes for `current_user`. Beside a column of that name it is
 * refused, as either reading could surprise. A query stored by format 1 still reads the column.
 */
export async function bareUser(word: Expr & Pick<Call, 'at'>, scope: Scope, context: BindContext): Promise<Expr> {
  const { at } = word;
  if (!(await hasUserColumn(scope, context))) {
    requireSession(context.facts, { name: 'user', at });
    return textValue(context.facts.user);
  }
  if (isStoredQuery(scope)) return word;
  throw new SqlError('ambiguous_column', 'USER could mean the current role or the column "user"', {
    at,
    hint: 'Write current_user for the role, or "user" in double quotes for the column.',
  });
}
