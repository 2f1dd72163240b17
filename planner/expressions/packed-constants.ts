/**
 * DuckDB needs kilobytes for each constant in its SQL. So a bound constant is taken apart into its text and the
 * expression that reads that text, and many texts then share one such expression.
 */

import { SqlError } from '../../parser/error.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { decimalType, digitsOf, isDecimal, MAX_PRECISION } from '../../parser/syntax/types.ts';
import { call, cast, column, form, NULL, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';

/** A list is packed without a pause, and the engine holds it outside its memory limit. */
const MAX_ITEMS = 250_000;
/** The most items of a list that may reach DuckDB one by one. It is above the most parameters of a statement. */
export const MAX_UNPACKED_ITEMS = 70_000;
/** Functions of one argument in which the planner wraps the text of a constant. */
const WRAPPERS = ['unhex', 'struct_pack'];
const ITEM = `${PRIVATE}item`;

export interface TypedText {
  readonly type: string;
  readonly text: string;
}

export interface SplitConstant {
  readonly text: string;
  /** Constants of one shape differ only in their texts. */
  readonly shape: string;
}

/** The type that DuckDB gives a number in its SQL. Undefined for the rare ones, whose type it must be asked for. */
export function numberType(written: string): string | undefined {
  if (/^-?\d{1,18}$/.test(written)) {
    const size = Math.abs(Number(written));
    return size < 2 ** 31 ? 'INTEGER' : size > 2 ** 31 ? 'BIGINT' : undefined;
  }
  const [, whole, fraction] = /^-?(\d{1,18})\.(\d{1,18})$/.exec(written) ?? [];
  if (whole && fraction) return decimalType({ whole: whole.length, scale: fraction.length });
  const size = /^-?[\d.]+e[+-]?\d+$/i.test(written) ? Math.abs(Number(written)) : 0;
  return size > 0 && size < Infinity ? 'DOUBLE' : undefined;
}

/** The text and the type of a bound constant that equals a cast of that text to that type. */
export function typedText(expr: Expr): TypedText | undefined {
  if (expr.kind === 'cast') {
    const { operand, type, orNull } = expr;
    return operand.kind === 'literal' && operand.type === 'string' && !orNull
      ? { type, text: operand.text }
      : undefined;
  }
  if (expr.kind !== 'literal') return undefined;
  const type =
    expr.type === 'number'
      ? numberType(expr.text)
      : expr.type === 'string'
        ? 'VARCHAR'
        : expr.type === 'boolean' && 'BOOLEAN';
  return type ? { type, text: expr.text } : undefined;
}

/** Undefined unless the bound expression only converts one text. `withText` puts it together again. */
export function splitConstant(expr: Expr): SplitConstant | undefined {
  const typed = typedText(expr);
  if (typed) return { text: typed.text, shape: typed.type };
  const inner = operandOf(expr);
  const split = inner && splitConstant(inner);
  const step = expr.kind === 'cast' ? expr.type : expr.kind === 'call' ? `${expr.name} ${expr.argNames}` : 'array';
  return split && { text: split.text, shape: `${split.shape};${step}` };
}

/** A constant that `splitConstant` accepts, with its text read from `source`. */
export function withText(expr: Expr, source: Expr): Expr {
  const [typed, inner = expr] = [typedText(expr), operandOf(expr)];
  if (typed) return cast(source, typed.type);
  const operand = withText(inner, source);
  return expr.kind === 'cast'
    ? cast(operand, expr.type)
    : expr.kind === 'call'
      ? { ...expr, args: [operand] }
      : operand;
}

function operandOf(expr: Expr): Expr | undefined {
  if (expr.kind === 'cast') return expr.orNull ? undefined : expr.operand;
  if (expr.kind === 'form') return expr.form === 'ARRAY' ? castList(expr.args) : undefined;
  return expr.kind === 'call' && WRAPPERS.includes(expr.name) && expr.args.length === 1 ? expr.args[0] : undefined;
}

function isNull(expr: Expr): boolean {
  return expr.kind === 'literal' && expr.type === 'null';
}

/** The type that DuckDB gives a list of these types, if it holds each of their values exactly. */
function commonType(types: readonly string[]): string | undefined {
  if (types.length < 2) return types[0];
  if (types.every((type) => type === 'INTEGER' || type === 'BIGINT')) return 'BIGINT';
  const digits = types.flatMap((type) => digitsOf(type) ?? []);
  const [whole, scale] = [Math.max(...digits.map((each) => each.whole)), Math.max(...digits.map((each) => each.scale))];
  const isExact = digits.length === types.length && types.some(isDecimal) && whole + scale <= MAX_PRECISION;
  return isExact ? decimalType({ whole, scale }) : undefined;
}

function textList(texts: readonly unknown[], dimensions: number): Expr {
  return cast(cast(text(JSON.stringify(texts)), 'JSON'), `VARCHAR${'[]'.repeat(dimensions)}`);
}

/** The array of constants that are plain casts, or of arrays of such. `read` gives each in turn, and none is kept. */
export function castItems<T>(items: readonly T[], read: (item: T) => Expr | T[]): Expr | undefined {
  const [types, depths] = [new Set<string>(), new Set<number>()];
  let isPlain = true;
  const texts = (list: readonly T[], depth: number): unknown[] =>
    list.map((each) => {
      if (!isPlain) return null;
      const item = read(each);
      if (Array.isArray(item)) return texts(item, depth + 1);
      depths.add(depth);
      const typed = typedText(item);
      if (typed) types.add(typed.type);
      else if (item.kind === 'cast' && isNull(item.operand)) types.add(item.type);
      else isPlain = isNull(item);
      return typed?.text ?? null;
    });
  const all = texts(items, 1);
  const [dimensions = 1] = depths;
  const type = isPlain && depths.size === 1 && commonType([...types]);
  // A text can stand for a scalar only.
  if (type && /[\]]$|^(STRUCT|MAP|UNION|TUPLE)/.test(type)) return undefined;
  return type ? cast(textList(all, dimensions), type + '[]'.repeat(dimensions)) : undefined;
}

function castList(items: readonly Expr[]): Expr | undefined {
  return castItems(items, (item) => (item.kind === 'form' && item.form === 'ARRAY' ? [...item.args] : item));
}

/** The array of constants that all have one shape, such as those of jsonb. */
function shapedList(items: readonly Expr[]): Expr | undefined {
  const sample = items.find((item) => !isNull(item));
  const shape = sample && splitConstant(sample)?.shape;
  if (!shape) return undefined;
  const texts: (string | null)[] = [];
  for (const item of items) {
    const split = splitConstant(item);
    if (!isNull(item) && split?.shape !== shape) return undefined;
    texts.push(split?.text ?? null);
  }
  const body = form('CASE', form('IS NOT NULL', column(ITEM)), withText(sample, column(ITEM)), NULL);
  return call('list_transform', textList(texts, 1), { kind: 'lambda', parameters: [ITEM], body });
}

/** The array of some bound constants, with all their texts in one string. Undefined if they are not alike. */
export function packedList(items: readonly Expr[]): Expr | undefined {
  return castList(items) ?? shapedList(items);
}

/** Refuses an array or a list of `count` items if it is too long. */
export function checkListLength(count: number): void {
  if (count > MAX_ITEMS)
    throw new SqlError('program_limit_exceeded', 'an array or a list in the statement is too long', {
      detail: `It may have ${MAX_ITEMS} items, and VALUES in a query twice as many cells.`,
      hint: 'Send it in several parts, or insert the values into a table.',
    });
}

/** Refuses a list whose items could not be packed, and are too many for DuckDB's SQL. */
export function checkUnpacked(count: number): void {
  if (count > MAX_UNPACKED_ITEMS)
    throw new SqlError('statement_too_complex', 'a list has too many items that are not constants of one type', {
      detail: `It may have ${MAX_UNPACKED_ITEMS}, and a call in VALUES counts as several.`,
      hint: 'Split the statement, or load the values into a table.',
    });
}
