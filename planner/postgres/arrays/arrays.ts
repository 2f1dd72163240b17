/** Arrays, which are DuckDB's lists. Their lower bound is always 1. */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { FOLDED_LIST_FACTOR, ifItFits } from '../../../parser/printing/size-guards.ts';
import { isExact } from '../../../parser/syntax/types.ts';
import { call, cast, form, NULL, operator, select, text } from '../../../parser/tree/build.ts';
import { ANY_ARRAY, type Expr, type SpecialForm, type Subquery } from '../../../parser/tree/query.ts';
import { contains, mapInTurn } from '../../../parser/tree/walk.ts';
import { arrayLiteral, inOneDimension, literalDimensions, shapeOf } from '../../expressions/literals.ts';
import { asNumber } from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import {
  byCount,
  elementType,
  isList,
  isUntyped,
  lambda,
  numberOf,
  type Rule,
  type Rules,
  sql,
  stringOf,
  textOf,
  unless,
  variable,
} from '../../expressions/template.ts';
import { sortedIfDistinct } from '../aggregates/aggregates.ts';
import { castAs, literalCast, typedAs } from '../casts/casts.ts';
import { isPatternOperator, patternOperator } from '../text/patterns.ts';
import { dimensions, flattened, leafType, lengthsOf, rectangular, storageOrder } from '../values/dimensions.ts';
import { bytesOfText, ELEMENT_BYTES } from '../values/result-sizes.ts';
import { asOutput, eachElement, joined } from '../values/text-forms.ts';

/** Postgres's limit. Each dimension is a lambda, and so doubles the time to plan. */
const MOST_FILLED_DIMENSIONS = 6;
const CONCATENATED = 'CASE WHEN $1 IS NOT NULL OR $2 IS NOT NULL THEN list_concat($1, $2) END';
/** DuckDB's test skips NULLs. In Postgres no array contains one. */
const CONTAINS = 'list_has_all($1, $2) AND ($1 IS NULL OR list_count($2) = len($2))';
const SPLIT = `CASE WHEN $1 = '' THEN [] WHEN $2 = '' THEN [$1] ELSE string_split($1, coalesce($2, '')) END`;
const POSITION_FROM = unless(
  '$3 IS NULL AND len($1) > 0',
  'null_value_not_allowed',
  "'initial position must not be null'",
  'CAST(list_position($1[greatest($3, 1):], $2) + greatest($3, 1) - 1 AS INTEGER)',
);
const TRIMMED = unless(
  '$2 < 0 AND $1 IS NOT NULL OR $2 > len($1)',
  'array_subscript_error',
  "'number of elements to trim must be between 0 and ' || len($1)",
  '$1[1:len($1) - $2]',
);

/** Arrays of several dimensions must agree in all but the first. An empty array adds no row to one. */
async function concatenated(arrays: readonly Expr[], counts: readonly number[]): Promise<Expr> {
  const count = Math.max(...counts);
  if (count < 2) return sql(CONCATENATED, ...arrays);
  const sides = await mapInTurn(arrays, async (array, i) =>
    counts[i] === count ? array : sql('CASE WHEN len($1) > 0 THEN [$1] WHEN len($1) = 0 THEN [] END', array),
  );
  return rectangular(await sql(CONCATENATED, ...sides), count);
}

/** Rewrites `||`, `&&`, `@>` or `<@` where at least one operand is an array. Undefined for other operators. */
export async function arrayOperator(
  name: string,
  args: readonly Expr[],
  types: readonly (string | undefined)[],
): Promise<Expr | undefined> {
  const depth = Math.max(...types.map(dimensions));
  const type = present(types.find((each) => dimensions(each) === depth));
  const sides = args.map((arg, i): [Expr, string | undefined] => {
    const literal = stringOf(arg);
    if (isUntyped(arg)) return [cast(arg, type), type];
    if (literal === undefined)
      return name === '||' && !isList(types[i]) ? [form('ARRAY', arg), `${types[i]}[]`] : [arg, types[i]];
    // A string beside an array is an array too.
    const own = leafType(type) + '[]'.repeat(literalDimensions(literal) || depth);
    return [typedAs(arg, own), own];
  });
  if (name === '||')
    return concatenated(
      sides.map(([side]) => side),
      sides.map(([, own]) => dimensions(own)),
    );
  const [left = NULL, right = NULL] = sides.map((side) => flattened(...side));
  if (name === '&&') return sql('list_has_any($1, $2)', left, right);
  if (name === '@>') return sql(CONTAINS, left, right);
  return name === '<@' ? sql(CONTAINS, right, left) : undefined;
}

/** Compares multidimensional arrays in Postgres's order. Undefined where DuckDB's list comparison already agrees. */
export async function arrayComparison(name: string, args: readonly Expr[], typeOf: TypeOf): Promise<Expr | undefined> {
  if (args.some(({ kind }) => kind === 'literal')) return undefined;
  const types: string[] = [];
  for (const arg of args) {
    const type = await typeOf(arg);
    if (!isList(type)) return undefined;
    types.push(type);
  }
  const counts = new Set(types.map(dimensions));
  if (counts.size === 1 && (counts.has(1) || !/^[<>]=?$/.test(name))) return undefined;
  return operator(name, ...(await mapInTurn(args, (arg, i) => storageOrder(arg, types[i]))));
}

/** `ARRAY[...]`, whose elements already have one type. */
export async function constructed(elements: readonly Expr[], typeOf: TypeOf): Promise<Expr> {
  const array = form('ARRAY', ...elements);
  const typed = elements.find((each) => each.kind !== 'literal');
  const count = typed ? 1 + dimensions(await typeOf(typed)) : 1;
  return count === 1 || shapeOf(array)?.length === count ? array : rectangular(array, count);
}

/** An index below 1 is outside the array, where DuckDB would count from the end. */
export function element(list: Expr, index: Expr): Promise<Expr> {
  if ((numberOf(index) ?? -1) >= 0 && stringOf(index) === undefined) return sql('$1[$2]', list, index);
  return sql('$1[CASE WHEN $2 > 0 THEN $2 END]', list, cast(index, 'BIGINT'));
}

/** Clamps a negative bound of a slice to 0. DuckDB would count it from the end. */
export async function withinBounds(bound: Expr): Promise<Expr> {
  const isSafe = (numberOf(bound) ?? -1) >= 0 || (bound.kind === 'call' && bound.name === 'list_value');
  return isSafe ? bound : sql('CASE WHEN $1 < 0 THEN 0 ELSE $1 END', bound);
}

export async function sliceMeaning(expr: SpecialForm, typeOf: TypeOf): Promise<Expr> {
  const [list, ...bounds] = expr.args;
  if (!list || bounds.length > 2 || !isList(await typeOf(list))) return expr;
  return form('SLICE', list, ...(await mapInTurn(bounds, withinBounds)));
}

/** `x = ANY('{1,2}')`, which the grammar has already turned into a subquery over unnest. */
export async function anyMeaning(expr: Subquery, typeOf: TypeOf): Promise<Expr> {
  const item = expr.query.kind === 'select' && !expr.query.from ? expr.query.items[0] : undefined;
  const [array] = item?.expr.kind === 'call' && item.expr.name === 'unnest' ? item.expr.args : [];
  if (!expr.operand || !array || item?.alias !== ANY_ARRAY) return expr;
  const list = stringOf(array) && inOneDimension(present(stringOf(array)));
  // Against an array that is NULL the answer is unknown, as it is against one NULL element.
  const isGiven = array.kind === 'parameter' || (array.kind === 'form' && array.form === 'ARRAY');
  const written = array.kind === 'form' && array.form === 'ARRAY' ? array.args : [];
  if (expr.comparison === '=' && written.length > 0 && written.every(({ kind }) => kind === 'literal'))
    return form('IN', expr.operand, ...written);
  if (list === undefined)
    return isGiven ? expr : { ...expr, query: select([call('unnest', form('COALESCE', array, form('ARRAY', NULL)))]) };
  const type = (await typeOf(expr.operand)) ?? 'VARCHAR';
  const typed = isExact(type)
    ? arrayLiteral(list, asNumber)
    : literalCast({ kind: 'cast', operand: text(list), type: `${type}[]` });
  const bare = typed.kind === 'cast' ? typed.operand : typed;
  const elements = bare.kind === 'form' ? bare.args : [];
  if (expr.comparison === '=' && elements.length > 0) return form('IN', expr.operand, ...elements);
  return { ...expr, query: select([call('unnest', typed)]) };
}

/** `x LIKE ANY (patterns)`, which arrives with a call of `any` or `all` on its right. Undefined for anything else. */
export async function quantifiedPattern(name: string, value: Expr, right: Expr): Promise<Expr | undefined> {
  const [patterns] = right.kind === 'call' && ['any', 'all'].includes(right.name) ? right.args : [];
  if (right.kind !== 'call' || !patterns || !isPatternOperator(name)) return undefined;
  const test = lambda(['pattern'], present(await patternOperator(name, variable('subject'), variable('pattern'))));
  const each = lambda(['subject', 'patterns'], call('list_transform', variable('patterns'), test));
  const decisive = right.name === 'any';
  return sql(
    `CASE WHEN list_contains($1, ${decisive}) THEN ${decisive} WHEN list_count($1) = len($1) THEN ${!decisive} END`,
    call('invoke', each, cast(value, 'VARCHAR'), typedAs(patterns, 'VARCHAR[]')),
  );
}

/** A rule for array_length and its kin. `shape` maps a dimension's length, NULL for an empty array, to the result. */
function measuring(shape: (length: string) => string): Rule {
  return async ({ args: [list, dimension] }, typeOf) => {
    if (!list || !dimension) return undefined;
    const lengths = lengthsOf(await typeOf(list)).map((length, i) => `WHEN ${i + 1} THEN ${length}`);
    return sql(`CAST(${shape(`nullif(CASE $2 ${lengths.join(' ')} END, 0)`)} AS INTEGER)`, list, dimension);
  };
}

/** A rule for a function of an array and of elements of it. A string among them takes its type from the others. */
function withElements(template: string, count = 1): Rule {
  return async ({ name, args: [list, ...rest], at }, typeOf) => {
    if (!list || rest.length < count) return undefined;
    const isOpen = stringOf(list) !== undefined || isUntyped(list);
    const own = isOpen ? `${(await typeOf(present(rest[0]))) ?? 'VARCHAR'}[]` : await typeOf(list);
    if (!isList(own)) return sql(template, list, ...rest);
    if (dimensions(own) > 1 && !isList(await typeOf(present(rest[0]))))
      throw unsupported(`${name} of an array of several dimensions`, { at });
    const values = rest.map((arg, i) => (i < count ? typedAs(arg, elementType(own)) : cast(arg, 'INTEGER')));
    return sql(template, isUntyped(list) ? cast(list, own) : typedAs(list, own), ...values);
  };
}

const arrayReplace: Rule = async (expr, typeOf) => {
  const [list, ...values] = expr.args;
  const type = list && (await typeOf(list));
  const replaced = (part: string, depth: number): string =>
    depth === 0
      ? `CASE WHEN ${part} IS NOT DISTINCT FROM $2 THEN $3 ELSE ${part} END`
      : `list_transform(${part}, lambda part${depth}: ${replaced(`part${depth}`, depth - 1)})`;
  if (!list || !type || dimensions(type) < 2) return withElements(replaced('$1', 1), 2)(expr, typeOf);
  return sql(replaced('$1', dimensions(type)), list, ...values.map((value) => typedAs(value, leafType(type))));
};

/** The result's type depends on its number of dimensions, so only a constant array of sizes may give more than one. */
const arrayFill: Rule = async ({ args: [value, sizes, lowerBounds], at }, typeOf) => {
  if (!value || !sizes) return undefined;
  if (isList(await typeOf(value))) throw unsupported('array_fill with an array for its value', { at });
  const lengths = castAs(sizes, 'INTEGER[]');
  const count = shapeOf(lengths)?.[0] ?? 1;
  if (count > MOST_FILLED_DIMENSIONS)
    throw new SqlError('program_limit_exceeded', `array_fill takes at most ${MOST_FILLED_DIMENSIONS} dimensions`, {
      at,
    });
  let filled = '$1';
  // A constant array is computed while the statement is planned.
  const isConstant = ![value, sizes].some((arg) => contains(arg, ({ kind }) => kind === 'column'));
  const most = `list_product($2) * (${(isConstant ? FOLDED_LIST_FACTOR : 1) * ELEMENT_BYTES} + ${bytesOfText('$1')})`;
  for (let i = count; i > 0; i--) {
    const length = i === 1 ? ifItFits('$2[1]', { most }, ['$1']) : `$2[${i}]`;
    filled = `list_transform(range(${length}), lambda place${i}: ${filled})`;
  }
  const unusual = `len($2) > ${count} OR $3 <> list_transform($2, lambda size: 1)`;
  const refusal = "'array_fill takes no lower bound but 1, and several dimensions only as a constant'";
  const template = unless(
    '$2 IS NULL OR $3 IS NULL OR list_count($2) < len($2) OR list_min($2) < 0',
    'array_subscript_error',
    "'the dimensions of an array cannot be null or negative'",
    unless(unusual, 'feature_not_supported', refusal, `CASE WHEN list_min($2) > 0 THEN ${filled} ELSE [] END`),
  );
  const ones = lowerBounds
    ? castAs(lowerBounds, 'INTEGER[]')
    : await sql('list_transform($1, lambda size: 1)', lengths);
  return sql(template, value, lengths, ones);
};

const arrayToString: Rule = async ({ args: [list, separator, filler] }, typeOf) => {
  if (!list || !separator) return undefined;
  const type = await typeOf(list);
  const texts = await eachElement(flattened(list, type), 0, (each) => asOutput(each, type && leafType(type)));
  const kept = 'list_filter(list_transform($1, lambda item: coalesce(item, $3)), lambda item: item IS NOT NULL)';
  const template =
    textOf(separator) === undefined
      ? `substr(${joined(`list_transform(${kept}, lambda item: $2 || item)`, "''")}, length($2) + 1)`
      : joined(kept, '$2');
  return sql(template, texts, separator, filler ?? NULL);
};

/** array_agg. Arrays are gathered into an array with one more dimension, with checks that DuckDB's `list` lacks. */
const arrayAggregate: Rule = async (expr, typeOf) => {
  const count = dimensions(expr.args[0] && (await typeOf(expr.args[0])));
  if (count === 0) return sortedIfDistinct(expr);
  const fault = 'list_contains(list_transform($1, lambda part: coalesce(len(part), 0)), 0)';
  const checked = unless(fault, 'array_subscript_error', "'cannot accumulate null or empty arrays'", '$1');
  return rectangular(await sql(checked, sortedIfDistinct(expr)), count + 1);
};

/** The list that `generate_subscripts` gives as rows. */
export const subscriptsOf: Rule = async (expr, typeOf) => {
  const length = await measuring((each) => each)(expr, typeOf);
  const places = 'CASE WHEN $2 THEN range($1, 0, -1) WHEN NOT $2 THEN range(1, $1 + 1) END';
  return length && sql(`CAST(${places} AS INTEGER[])`, length, cast(expr.args[2] ?? text('false'), 'BOOLEAN'));
};

/** Unnests every dimension. DuckDB's `unnest` cannot be nested, so an inner unnest is merged into this one. */
function unnested(array: Expr, type: string): Expr {
  const [rows] = array.kind === 'call' && array.name === 'unnest' ? array.args : [];
  return rows ? unnested(rows, `${type}[]`) : call('unnest', flattened(array, type));
}

/** A rule for a function of one array. */
function ofArray(meaning: (array: Expr, type: string) => Promise<Expr> | Expr): Rule {
  return async ({ args: [array, extra] }, typeOf) => {
    const type = array && !extra ? await typeOf(array) : undefined;
    return array && isList(type) ? meaning(array, type) : undefined;
  };
}

export const ARRAY_RULES: Rules = {
  array_agg: arrayAggregate,
  array_length: measuring((length) => length),
  array_upper: measuring((length) => length),
  array_lower: measuring((length) => `sign(${length})`),
  array_ndims: ofArray((array, type) => sql(`CASE WHEN len($1) > 0 THEN ${dimensions(type)} END`, array)),
  array_dims: ofArray((array, type) =>
    sql(
      lengthsOf(type)
        .map((length) => `'[1:' || nullif(${length}, 0) || ']'`)
        .join(' || '),
      array,
    ),
  ),
  cardinality: ofArray((array, type) => cast(call('len', flattened(array, type)), 'INTEGER')),
  unnest: ofArray(unnested),
  array_position: (expr, typeOf) =>
    withElements(expr.args.length === 3 ? POSITION_FROM : 'list_position($1, $2)')(expr, typeOf),
  array_positions: withElements(
    'CAST(list_filter(range(1, len($1) + 1), lambda place: $1[place] IS NOT DISTINCT FROM $2) AS INTEGER[])',
  ),
  array_append: withElements('list_concat($1, [$2])'),
  array_prepend: (expr, typeOf) =>
    withElements('list_concat([$2], $1)')({ ...expr, args: expr.args.toReversed() }, typeOf),
  array_remove: withElements('list_filter($1, lambda item: item IS DISTINCT FROM $2)'),
  array_replace: arrayReplace,
  array_cat: async ({ args }, typeOf) => {
    const types = await mapInTurn(args, (arg) => typeOf(arg));
    if (args.length !== 2) return undefined;
    return types.some(isList) ? arrayOperator('||', args, types) : sql(CONCATENATED, ...args);
  },
  array_fill: arrayFill,
  trim_array: byCount({ 2: TRIMMED }),
  array_to_string: arrayToString,
  string_to_array: byCount({ 2: SPLIT, 3: `list_transform(${SPLIT}, lambda item: nullif(item, $3))` }),
};
