/**
 * SQL that was stored under format 1 was written for DuckDB's reading of some forms. It keeps that reading wherever
 * Postgres's would stop it or have it ask another question. Corrected values, such as exact quotients, apply to it too.
 */
import { call, cast, form, operator, text } from '../parser/build.ts';
import type { Call, Cast, Expr, Operator } from '../parser/query.ts';
import { displayType, FREE_DECIMAL, FREE_NUMERIC, isExact, isFloat, JSONB } from '../parser/types.ts';
import { mapInTurn } from '../parser/walk.ts';
import { fits, readNumeral, trimmed } from './numerals.ts';
import { alternatives, castMeaning } from './postgres/casts.ts';
import { dimensions } from './postgres/dimensions.ts';
import { jsonIn, textAtPath } from './postgres/json-paths.ts';
import { toJsonb, unwrapped } from './postgres/jsonb.ts';
import { postgresMeaning } from './postgres/meaning.ts';
import { failureOfType, isList, type Rule, type Rules, shared, sql, stringOf, textOf } from './postgres/template.ts';
import { isRecord } from './postgres/text-forms.ts';
import type { TypeOf } from './scope.ts';

const JSON_PATH = /^\$($|[.[])/;
const TAKES_REGEX = /^(!?~\*?|substring|regexp_(count|like|match|matches rows|replace|split_to_\w+|substr))$/;
const REGEX_PIECE = /\\Q(.*?)(?:\\E|$)|\\x\{([\da-fA-F]{1,6})\}|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?P?<\w+>|\\./gs;
const REGEX_ESCAPES: Readonly<Record<string, string>> = { '\\b': '\\y', '\\B': '\\Y', '\\z': '\\Z' };
const TIME_TYPE = /^(DATE|TIME|TIMESTAMP|TIMESTAMPTZ|INTERVAL)$/;
/** What DuckDB reads wrongly: a short year, an offset after a zone's name, and `ago` after a clock. */
const MISREAD_TIME = String.raw`(?i)^\s*(\d{1,3}|0000)[-/ ]\d+[-/ ]\d|(gmt|utc)[-+]|:.*ago`;
const DUCKDB_FIELDS = /^(era|yearweek)$/i;
const DUCKDB_PERIODS = /^(isoyear|yearweek|(iso)?dow|doy)$/i;
const CLOCK_FIELDS = /^(hour|minute|(milli|micro)?second)s?$/i;

/** A pattern that has RE2's own syntax, in Postgres's. */
function respelled(pattern: string): string {
  return pattern.replace(REGEX_PIECE, (piece, quoted?: string, code?: string) => {
    if (quoted !== undefined) return quoted.replace(/[^\p{L}\p{N}]/gu, '\\$&');
    if (code !== undefined) return `\\U${code.padStart(8, '0')}`;
    return piece.startsWith('(') ? '(' : (REGEX_ESCAPES[piece] ?? piece);
  });
}

function withPatternRespelled<T extends Call | Operator>(expr: T): T {
  const pattern = expr.args[1] && stringOf(expr.args[1]);
  return pattern === undefined ? expr : { ...expr, args: expr.args.with(1, text(respelled(pattern))) };
}

async function atPath(value: Expr, path: Expr, asText: boolean, typeOf: TypeOf): Promise<Expr> {
  const type = await typeOf(value);
  const json = await jsonIn(value, type);
  if (asText) return textAtPath(json, path);
  const part = call('json_extract', json, path);
  return type === JSONB && !textOf(path)?.includes('*') ? toJsonb(part) : part;
}

const extractPath: Rule = ({ name, args: [value, path, extra] }, typeOf) =>
  value && path && !extra && /^(\$[.[]|\/)/.test(textOf(path) ?? '')
    ? atPath(value, path, name.endsWith('_text'), typeOf)
    : undefined;

/** Lists of lists need not be rectangular, and a string beside a list is an element unless it has braces. */
async function joinedLists(args: readonly Expr[], typeOf: TypeOf): Promise<Expr | undefined> {
  const depths = await mapInTurn(args, async (arg) => dimensions(await typeOf(arg)));
  const depth = Math.max(...depths);
  const isElement = (arg: Expr): boolean => /^(?!\s*\{)/.test(stringOf(arg) ?? '{');
  if (depth === 1 && args.some(isElement))
    return call('list_concat', ...args.map((arg) => (isElement(arg) ? form('ARRAY', arg) : arg)));
  if (depth < 2 || depths.includes(0)) return undefined;
  return call('list_concat', ...args.map((arg, i) => (depths[i] === depth ? arg : form('ARRAY', arg))));
}

async function takesLists([first]: readonly Expr[], depth: number, typeOf: TypeOf): Promise<boolean> {
  return first !== undefined && dimensions(await typeOf(first)) >= depth;
}

const field: Rule = async (expr, typeOf) => {
  const [unit, value] = expr.args;
  if (!unit || !value) return undefined;
  if (DUCKDB_FIELDS.test(textOf(unit) ?? '')) return call('date_part', unit, value);
  const isOfDate = CLOCK_FIELDS.test(textOf(unit) ?? '') && (await typeOf(value)) === 'DATE';
  return isOfDate ? postgresMeaning({ ...expr, args: [unit, cast(value, 'TIMESTAMP')] }, typeOf) : undefined;
};

const truncated: Rule = async ({ args: [unit, value] }, typeOf) =>
  unit && value && DUCKDB_PERIODS.test(textOf(unit) ?? '')
    ? call('date_trunc', unit, (await typeOf(value)) === 'DATE' ? cast(value, 'TIMESTAMPTZ') : value)
    : undefined;

const RULES: Rules = {
  json_extract_path: extractPath,
  json_extract_path_text: extractPath,
  array_agg: async (expr, typeOf) => ((await takesLists(expr.args, 1, typeOf)) ? expr : undefined),
  array_cat: ({ args }, typeOf) => joinedLists(args, typeOf),
  unnest: async (expr, typeOf) => ((await takesLists(expr.args, 2, typeOf)) ? expr : undefined),
  format: (expr) => (expr.args[1] && /^[^%]*\{[^%]*$/.test(textOf(expr.args[0] ?? text('')) ?? '') ? expr : undefined),
  date_add: async ({ args: [time, span, extra] }, typeOf) =>
    time && span && !extra && (await typeOf(span)) === 'INTERVAL'
      ? postgresMeaning(operator('+', time, span), typeOf)
      : undefined,
  date_part: field,
  extract: field,
  date_trunc: truncated,
};

/** DuckDB reads some spellings that are now refused in a column, such as `2 hours 1 day`. */
async function timeFromAnyText(value: Expr, { type, orNull }: Cast): Promise<Expr> {
  const read = await castMeaning({ kind: 'cast', operand: value, type, orNull: true }, () =>
    Promise.resolve('VARCHAR'),
  );
  const message = `'invalid input syntax for type ${displayType(type)}: "' || $1 || '"'`;
  const other = `CASE WHEN NOT regexp_matches($1, '${MISREAD_TIME}') THEN TRY_CAST($1 AS ${type}) END`;
  const refusal = `CASE WHEN $1 IS NOT NULL THEN ${failureOfType('invalid_datetime_format', message, type)} END`;
  return form('COALESCE', read, await sql(orNull ? other : `coalesce(${other}, ${refusal})`, value));
}

/** An array's text could be in brackets too. */
async function listFromAnyText(value: Expr, expr: Cast, typeOf: TypeOf): Promise<Expr> {
  const isBracketed = await sql("starts_with(ltrim($1), '[')", value);
  const braced = await castMeaning({ ...expr, operand: cast(value, 'VARCHAR') }, typeOf);
  return form('CASE', isBracketed, cast(value, expr.type), braced);
}

async function legacyCast(written: Cast, typeOf: TypeOf): Promise<Expr | undefined> {
  const { operand, type, orNull } = written;
  if (operand.kind === 'literal') return undefined;
  const from = await typeOf(operand);
  // Plain numeric rounded a text that had too many decimals.
  const isRounded = type === FREE_DECIMAL && !written.column && ['VARCHAR', 'JSON', JSONB].includes(from ?? '');
  const expr: Cast = isRounded ? { ...written, rounds: 'all' } : written;
  // A jsonb string or null is cast as a json one is.
  if (from === JSONB && (isExact(type) || isFloat(type) || type === 'BOOLEAN'))
    return castMeaning({ ...expr, operand: cast(unwrapped(operand), 'JSON') }, typeOf);
  if (isRounded) return castMeaning(expr, typeOf);
  if (type === 'VARCHAR' && from !== undefined && isRecord(from)) return expr;
  if (from !== 'VARCHAR') return undefined;
  if (TIME_TYPE.test(type) && !expr.modifier)
    return cast(await shared(operand, 'spelling', (value) => timeFromAnyText(value, expr)), type);
  if (!isList(type) || orNull) return undefined;
  return cast(await shared(operand, 'spelling', (value) => listFromAnyText(value, expr, typeOf)), type);
}

/** A constant with an exponent was a double. It stays one if plain `numeric` cannot hold it. */
export function isLegacyFloat(literal: string): boolean {
  const numeral = /e/i.test(literal) ? readNumeral(literal) : undefined;
  return numeral !== undefined && !fits(trimmed(numeral), FREE_NUMERIC);
}

/** A function in FROM, with its arguments bound. */
export function legacyTableFunction(expr: Call): Call {
  return expr.name.startsWith('regexp_') ? withPatternRespelled(expr) : expr;
}

/** `expr` has its parts bound. Undefined if it means what it would in a new statement. */
export async function legacyMeaning(expr: Expr, typeOf: TypeOf): Promise<Expr | undefined> {
  switch (expr.kind) {
    case 'cast':
      return legacyCast(expr, typeOf);
    case 'form':
      return expr.form === 'ARRAY' && (await takesLists(expr.args, 1, typeOf))
        ? { ...expr, args: await alternatives(expr.args, typeOf) }
        : undefined;
    case 'call':
      if (TAKES_REGEX.test(expr.name)) return postgresMeaning(withPatternRespelled(expr), typeOf);
      return Object.hasOwn(RULES, expr.name) ? RULES[expr.name]?.(expr, typeOf) : undefined;
    case 'operator': {
      const [left, right] = expr.args;
      if (!left || !right) return undefined;
      if (TAKES_REGEX.test(expr.operator)) return postgresMeaning(withPatternRespelled(expr), typeOf);
      if (expr.operator === '||') return joinedLists(expr.args, typeOf);
      const isPath = /^->>?$/.test(expr.operator) && JSON_PATH.test(textOf(right) ?? '');
      return isPath ? atPath(left, right, expr.operator === '->>', typeOf) : undefined;
    }
    default:
      return undefined;
  }
}
