/** Gives an expression Postgres's meaning where DuckDB would silently give another. Its parts are already bound. */

import { call, cast, form, NULL, number, operator, select, text } from '../parser/build.ts';
import { SqlError } from '../parser/error.ts';
import type { Call, Expr, Subquery } from '../parser/query.ts';
import { displayType, isExact, isInteger, maxLength, printType, readType } from '../parser/types.ts';
import { arrayLiteral, byteaLiteral } from './literals.ts';
import type { TypeOf } from './scope.ts';
import { singdataFunction } from './singdata-functions.ts';

type Operator = Extract<Expr, { kind: 'operator' }>;
type Cast = Extract<Expr, { kind: 'cast' }>;

const ARITHMETIC = new Set(['+', '-', '*', '/', '%', '^']);
const COMPARISON = /^([<>]=?|=|<>|IS .*)$/;
/** Postgres has these for fractions only, so what they give never divides as an integer does. */
const FRACTIONAL = new Set(['round', 'trunc', 'sign']);
const TWELVE_HOUR = /^(.*?)(\d{1,2})(:\d\d[\d:.]*)\s*([ap])m\s*$/i;
const NUMERAL = /^-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const LIKES: Readonly<Record<string, string>> = {
  '~~': 'like_escape',
  '!~~': 'not_like_escape',
  '~~*': 'ilike_escape',
  '!~~*': 'not_ilike_escape',
};
/** DuckDB sums every integer into a HUGEINT. Postgres's types decide how a sum divides. */
const SUM_TYPES: Readonly<Record<string, string>> = {
  TINYINT: 'BIGINT',
  SMALLINT: 'BIGINT',
  INTEGER: 'BIGINT',
  BIGINT: 'DECIMAL(38,0)',
};

function stringOf(expr: Expr | undefined): string | undefined {
  return expr?.kind === 'literal' && expr.type === 'string' ? expr.text : undefined;
}

/** An untyped parameter arrives as a string, and in arithmetic DuckDB will not guess that it is a number. */
function asNumber(expr: Expr): Expr {
  const value = stringOf(expr)?.trim();
  return value !== undefined && NUMERAL.test(value) ? { kind: 'literal', type: 'number', text: value } : expr;
}

/**
 * Strings compared with a value. DuckDB would cast each to the value's type, rounding 1.005 to a column's two decimals,
 * and reading arrays and bytes its own way.
 */
async function compared(args: readonly Expr[], typeOf: TypeOf): Promise<readonly Expr[]> {
  const value = args.find((arg) => stringOf(arg) === undefined);
  const type = value && args.some((arg) => /^\s*[-.\d{\\]/.test(stringOf(arg) ?? '')) ? await typeOf(value) : undefined;
  if (isExact(type)) return args.map(asNumber);
  if (type !== 'BLOB' && !type?.endsWith(']')) return args;
  return args.map((operand) =>
    stringOf(operand) === undefined ? operand : literalCast({ kind: 'cast', operand, type }),
  );
}

async function operatorMeaning(expr: Operator, typeOf: TypeOf): Promise<Expr> {
  if (COMPARISON.test(expr.operator)) return { ...expr, args: await compared(expr.args, typeOf) };
  const like = LIKES[expr.operator];
  if (like) {
    const plain = stringOf(expr.args[1])?.includes('\\') === false;
    return plain ? expr : call(like, ...expr.args, text('\\'));
  }
  if (!ARITHMETIC.has(expr.operator)) return expr;
  const args = expr.args.map(asNumber);
  const [left] = args;
  // DuckDB's // truncates integers, divides other numbers exactly and fails on zero, but takes no interval.
  const divides = expr.operator === '/' && left && (left.kind === 'literal' || (await typeOf(left)) !== 'INTERVAL');
  return { ...expr, args, operator: divides ? '//' : expr.operator };
}

/** A cast of a string constant, where DuckDB reads the text differently. */
function literalCast(expr: Cast): Expr {
  const literal = stringOf(expr.operand);
  if (literal === undefined || expr.orNull) return expr;
  if (expr.type === 'BLOB') return byteaLiteral(literal);
  if (isInteger(expr.type) && /^\s*-?\d*\.\d*[1-9]/.test(literal)) {
    throw new SqlError(
      'invalid_text_representation',
      `invalid input syntax for type ${displayType(expr.type)}: "${literal}"`,
      { at: expr.at },
    );
  }
  const [, day, hour, rest, half] = (expr.type.startsWith('TIME') && TWELVE_HOUR.exec(literal)) || [];
  if (half)
    return { ...expr, operand: text(`${day}${(Number(hour) % 12) + (half.toLowerCase() === 'p' ? 12 : 0)}${rest}`) };
  if (!expr.type.endsWith(']') || !literal.trimStart().startsWith('{')) return expr;
  let element = readType(expr.type);
  while (element.kind === 'list') element = element.element;
  const type = printType(element);
  return { ...expr, operand: arrayLiteral(literal, (operand) => literalCast({ kind: 'cast', operand, type })) };
}

async function castMeaning(expr: Cast, typeOf: TypeOf): Promise<Expr> {
  const length = maxLength(expr.type);
  if (length !== undefined) return call('left', { ...expr, type: 'VARCHAR' }, number(length));
  if (expr.type !== 'STRING') return literalCast(expr);
  const from = await typeOf(expr.operand);
  if (from === 'JSON') return operator('->>', expr.operand, text('$'));
  return from === 'BLOB' ? call('decode', expr.operand) : { ...expr, type: 'VARCHAR' };
}

async function callMeaning(expr: Call, typeOf: TypeOf): Promise<Expr> {
  const [first, second] = expr.args;
  if (expr.name === 'sum' && first && !expr.exportState) {
    const type = SUM_TYPES[(await typeOf(first)) ?? ''];
    return type ? cast(expr, type) : expr;
  }
  // As a sum over a count, an average comes out the same to the last digit whether or not it is kept incrementally.
  if (
    (expr.name === 'avg' || expr.name === 'mean') &&
    first &&
    !expr.over &&
    !expr.exportState &&
    isExact(await typeOf(first))
  ) {
    return operator('/', cast({ ...expr, name: 'sum' }, 'DOUBLE'), { ...expr, name: 'count' });
  }
  if (expr.name === 'date_part' && second) {
    const perUnit = { second: 1e6, millisecond: 1e3 }[stringOf(first)?.toLowerCase().replace(/s$/, '') ?? ''];
    if (typeof perUnit === 'number')
      return operator('/', call('date_part', text('microseconds'), second), number(perUnit));
    return stringOf(first) === undefined ? expr : cast(expr, 'DOUBLE');
  }
  if (FRACTIONAL.has(expr.name) && first && isInteger((await typeOf(first)) ?? ''))
    return cast(expr, second ? 'DECIMAL(38,0)' : 'DOUBLE');
  return (await singdataFunction(expr, typeOf)) ?? expr;
}

/** `x = ANY('{1,2}')`, which the grammar has already turned into a subquery over unnest. */
async function anyMeaning(expr: Subquery, typeOf: TypeOf): Promise<Expr> {
  const item = expr.query.kind === 'select' && !expr.query.from ? expr.query.items[0]?.expr : undefined;
  const [array] = item?.kind === 'call' && item.name === 'unnest' ? item.args : [];
  if (!expr.operand || array?.kind !== 'literal') return expr;
  const type = (await typeOf(expr.operand)) ?? 'VARCHAR';
  const list = stringOf(array);
  const typed =
    isExact(type) && list
      ? cast(arrayLiteral(list, asNumber), 'DECIMAL(38,9)[]')
      : literalCast({ kind: 'cast', operand: array, type: `${type}[]` });
  const elements = typed.kind === 'cast' && typed.operand.kind === 'form' ? typed.operand.args : [];
  if (expr.comparison === '=' && elements.length > 0) return form('IN', expr.operand, ...elements);
  return { ...expr, query: select([call('unnest', array.type === 'null' ? form('ARRAY', NULL) : typed)]) };
}

export async function postgresMeaning(expr: Expr, typeOf: TypeOf): Promise<Expr> {
  switch (expr.kind) {
    case 'operator':
      return operatorMeaning(expr, typeOf);
    case 'cast':
      return castMeaning(expr, typeOf);
    case 'call':
      return callMeaning(expr, typeOf);
    case 'form':
      return expr.form === 'IN' || expr.form === 'BETWEEN'
        ? { ...expr, args: await compared(expr.args, typeOf) }
        : expr;
    case 'subquery':
      return anyMeaning(expr, typeOf);
    default:
      return expr;
  }
}

/** In a select list Postgres's generate_series gives rows, and DuckDB's gives one list. */
export function asSetReturning(expr: Expr): Expr {
  return expr.kind === 'call' && expr.name === 'generate_series' ? call('unnest', expr) : expr;
}
