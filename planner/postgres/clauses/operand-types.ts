/** Refuses casts and comparisons that Postgres lacks, where DuckDB would choose one of several readings. */
import { type Condition, SqlError, unsupported } from '../../../parser/error.ts';
import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { displayType, JSONB } from '../../../parser/syntax/types.ts';
import type { Call, Cast, Expr, Join } from '../../../parser/tree/query.ts';
import type { Scope, TypeOf } from '../../expressions/scope.ts';
import { isBlank, isList, stringOf } from '../../expressions/template.ts';
import { COMPARISON, fieldsOf } from '../rows.ts';
import { sharedColumns } from '../scoping/from-columns.ts';
import { columnsOf } from '../values/common-types.ts';
import { leafType } from '../values/dimensions.ts';

const CATEGORIES = {
  text: /^(VAR|BP)CHAR/,
  boolean: /^BOOLEAN$/,
  integer: /^(SMALLINT|INTEGER|BIGINT)$/,
  fraction: /^(DECIMAL\(|FLOAT$|DOUBLE$)/,
  bytes: /^BLOB$/,
  bits: /^BIT\b/,
  uuid: /^UUID$/,
  date: /^DATE$/,
  timestamp: /^TIMESTAMP/,
  time: /^TIME(TZ)?\b/,
  interval: /^INTERVAL\b/,
  json: /^JSON$/,
} as const;
type TypeCategory = keyof typeof CATEGORIES;

/**
 * The casts that have a checked meaning, besides those within a category and those to and from text. They are Postgres's,
 * and a few with only one reading, such as from a bigint to a boolean.
 */
const CASTS: Readonly<Record<TypeCategory, readonly TypeCategory[]>> = {
  text: [],
  boolean: ['integer', 'fraction', 'json'],
  integer: ['boolean', 'fraction', 'bits', 'json'],
  fraction: ['boolean', 'integer', 'json'],
  bytes: ['uuid'],
  bits: ['integer'],
  uuid: ['bytes', 'json'],
  date: ['timestamp', 'json'],
  timestamp: ['date', 'time', 'json'],
  time: ['interval', 'json'],
  interval: ['time', 'json'],
  json: ['boolean', 'integer', 'fraction', 'uuid', 'date', 'timestamp', 'time', 'interval'],
};

/** The category of a type or of its elements. Undefined for a type that only DuckDB has. */
function categoryOf(type: string | undefined): TypeCategory | undefined {
  const leaf = type === undefined ? '' : leafType(type);
  return leaf === JSONB
    ? 'json'
    : (Object.keys(CATEGORIES) as TypeCategory[]).find((each) => CATEGORIES[each].test(leaf));
}

function hasType(expr: Expr): boolean {
  return stringOf(expr) === undefined && !isBlank(expr);
}

async function checkCast({ operand, type, column, orNull, at }: Cast, typeOf: TypeOf): Promise<void> {
  const target = categoryOf(type);
  if (!target || target === 'text' || orNull || !hasType(operand)) return;
  const from = await typeOf(operand);
  const source = categoryOf(from);
  if (!from || !source || source === 'text' || source === target || CASTS[source].includes(target)) return;
  if (isList(from) !== isList(type) && [source, target].includes('json')) return;
  const [own, wanted] = [displayType(from), displayType(type)];
  throw column
    ? new SqlError('datatype_mismatch', `column "${column}" is of type ${wanted} but expression is of type ${own}`, {
        at,
      })
    : new SqlError('cannot_coerce', `cannot cast type ${own} to ${wanted}`, { at });
}

/** Refuses to compare text with another type. Either side could be converted: '01' is 1, but 1 is not '01'. */
function checkComparable(
  types: readonly (string | undefined)[],
  name: string,
  at?: number,
  condition: Condition = 'undefined_function',
): void {
  const known = types.filter((type): type is string => ![undefined, 'json'].includes(categoryOf(type)));
  const [text, other] = [true, false].map((isText) => known.find((type) => (categoryOf(type) === 'text') === isText));
  if (!text || !other) return;
  const pair = known.indexOf(text) < known.indexOf(other) ? [text, other] : [other, text];
  throw new SqlError(condition, `operator does not exist: ${pair.map(displayType).join(` ${name} `)}`, {
    at,
    hint: 'Cast one side to the type of the other.',
  });
}

async function checkValues(values: readonly Expr[], name: string, typeOf: TypeOf, at?: number): Promise<void> {
  const rows = values.map(fieldsOf);
  const [first] = rows;
  if (first) {
    for (const i of first.keys())
      await checkValues(
        rows.flatMap((row) => row?.[i] ?? []),
        name,
        typeOf,
        at,
      );
    return;
  }
  const typed = values.filter(hasType);
  const types = new Set<string | undefined>();
  for (const value of typed.length > 1 ? typed : []) types.add(await typeOf(value));
  checkComparable([...types], name, at);
}

/** Checks the columns that USING or NATURAL compares. `scope` is that of the join's condition. */
export async function checkJoin(join: Join, scope: Scope, describe: Describe): Promise<void> {
  for (const { pair, types } of await sharedColumns(join, scope, describe)) {
    const [left, right] = pair.map(({ name }) => name);
    if (join.method === 'NATURAL' && left !== right)
      throw unsupported(`a NATURAL join of "${left}" with "${right}", which differ only in case,`, {
        hint: 'Join with ON.',
      });
    if (types.includes('TIME') && types.includes('TIMETZ'))
      throw unsupported('joining a time with a timetz by name', { hint: 'Join with ON, and cast one side.' });
    checkComparable(types, '=', undefined, 'datatype_mismatch');
  }
}

/** Refuses an infinite frame offset. DuckDB finds no rows when a bound is the sum of opposite infinities. */
function checkFrame({ over, at }: Call): void {
  const isInfinite = (offset: Expr | undefined): boolean =>
    offset?.kind === 'cast' ? isInfinite(offset.operand) : /inf/i.test(stringOf(offset) ?? '');
  if ([over?.frame?.start.offset, over?.frame?.end.offset].some(isInfinite))
    throw unsupported("an infinite offset in a window's frame", { at, hint: 'Write UNBOUNDED.' });
}

/** Checks an expression whose operands are bound, before it is rewritten itself. */
export async function checkOperands(expr: Expr, typeOf: TypeOf): Promise<void> {
  if (expr.kind === 'call') checkFrame(expr);
  if (expr.kind === 'cast') await checkCast(expr, typeOf);
  else if (expr.kind === 'operator' && COMPARISON.test(expr.operator))
    await checkValues(expr.args, expr.operator, typeOf, expr.at);
  else if (expr.kind === 'form' && (expr.form === 'IN' || expr.form === 'BETWEEN'))
    await checkValues(expr.args, '=', typeOf);
  else if (expr.kind === 'call' && expr.name === 'nullif') await checkValues(expr.args, '=', typeOf, expr.at);
  else if (expr.kind === 'subquery' && expr.operand && hasType(expr.operand) && !fieldsOf(expr.operand)) {
    const [item] = expr.query.kind === 'select' ? expr.query.items : [];
    // `= ANY (array)` is a subquery over unnest, and a string there takes the operand's type.
    const isOpen =
      item &&
      (isBlank(item.expr) ||
        (item.expr.kind === 'call' && item.expr.name === 'unnest' && !item.expr.args.every(hasType)));
    const [result] = isOpen ? [] : await columnsOf(expr.query, typeOf);
    checkComparable([await typeOf(expr.operand), result?.type], expr.comparison ?? '=');
  }
}
