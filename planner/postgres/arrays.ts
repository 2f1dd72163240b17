/** Arrays, which are DuckDB's lists. Their lower bound is always 1. */
import { call, cast, form, NULL, select } from '../../parser/build.ts';
import { present } from '../../parser/error.ts';
import { ANY_ARRAY, type Expr, type Subquery } from '../../parser/query.ts';
import { isExact } from '../../parser/types.ts';
import { arrayLiteral } from '../literals.ts';
import type { TypeOf } from '../scope.ts';
import { alike, asNumber, literalCast, typedAs } from './casts.ts';
import { isPatternOperator, patternOperator } from './patterns.ts';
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
  unchanged,
  variable,
} from './template.ts';
import { asOutput, eachElement, joined } from './text-forms.ts';

const CONCATENATED = 'CASE WHEN $1 IS NOT NULL OR $2 IS NOT NULL THEN list_concat($1, $2) END';
/** DuckDB's test skips NULLs. In Postgres no array contains one. */
const CONTAINS = 'list_has_all($1, $2) AND ($1 IS NULL OR list_count($2) = len($2))';
const SPLIT = `CASE WHEN $1 = '' THEN [] WHEN $2 = '' THEN [$1] ELSE string_split($1, coalesce($2, '')) END`;

function dimensions(type: string | undefined): number {
  return isList(type) ? 1 + dimensions(elementType(type)) : 0;
}

/** Undefined if the operator is not one of arrays'. One of the two types is a list's. */
export function arrayOperator(
  name: string,
  args: readonly Expr[],
  types: readonly (string | undefined)[],
): Promise<Expr> | undefined {
  const depth = Math.max(...types.map(dimensions));
  const type = present(types.find((each) => dimensions(each) === depth));
  const [left = NULL, right = NULL] = args.map((arg, i) => {
    if (isUntyped(arg)) return cast(arg, type);
    if (stringOf(arg)?.trimStart().startsWith('{')) return typedAs(arg, type);
    return name === '||' && dimensions(types[i]) < depth ? form('ARRAY', arg) : arg;
  });
  if (name === '||') return sql(CONCATENATED, left, right);
  if (name === '&&') return sql('list_has_any($1, $2)', left, right);
  if (name === '@>') return sql(CONTAINS, left, right);
  return name === '<@' ? sql(CONTAINS, right, left) : undefined;
}

/** An index below 1 is outside the array, where DuckDB would count from the end. */
export function element(list: Expr, index: Expr): Promise<Expr> {
  return sql((numberOf(index) ?? -1) >= 0 ? '$1[$2]' : '$1[CASE WHEN $2 > 0 THEN $2 END]', list, index);
}

export async function sliceMeaning(expr: Extract<Expr, { kind: 'form' }>, typeOf: TypeOf): Promise<Expr> {
  const [list, ...bounds] = expr.args;
  const isSafe = (bound: Expr): boolean =>
    (numberOf(bound) ?? -1) >= 0 || (bound.kind === 'call' && bound.name === 'list_value');
  if (!list || bounds.length > 2 || bounds.every(isSafe) || !isList(await typeOf(list))) return expr;
  const clamped = bounds.map((bound) => (isSafe(bound) ? bound : sql('CASE WHEN $1 < 0 THEN 0 ELSE $1 END', bound)));
  return form('SLICE', list, ...(await Promise.all(clamped)));
}

/** `x = ANY('{1,2}')`, which the grammar has already turned into a subquery over unnest. */
export async function anyMeaning(expr: Subquery, typeOf: TypeOf): Promise<Expr> {
  const item = expr.query.kind === 'select' && !expr.query.from ? expr.query.items[0] : undefined;
  const [array] = item?.expr.kind === 'call' && item.expr.name === 'unnest' ? item.expr.args : [];
  if (!expr.operand || !array || item?.alias !== ANY_ARRAY) return expr;
  const list = stringOf(array);
  // Against an array that is NULL the answer is unknown, as it is against one NULL element.
  const isGiven = array.kind === 'parameter' || (array.kind === 'form' && array.form === 'ARRAY');
  const written = array.kind === 'form' && array.form === 'ARRAY' ? array.args : [];
  if (expr.comparison === '=' && written.length > 0 && written.every(({ kind }) => kind === 'literal'))
    return form('IN', expr.operand, ...written);
  if (list === undefined)
    return isGiven ? expr : { ...expr, query: select([call('unnest', form('COALESCE', array, form('ARRAY', NULL)))]) };
  const type = (await typeOf(expr.operand)) ?? 'VARCHAR';
  const typed = isExact(type)
    ? cast(arrayLiteral(list, asNumber), 'DECIMAL(38,9)[]')
    : literalCast({ kind: 'cast', operand: array, type: `${type}[]` });
  const elements = typed.kind === 'cast' && typed.operand.kind === 'form' ? typed.operand.args : [];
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

/** `shape` is template text for the answer, from the length of the dimension. An empty array has no dimensions. */
function measuring(shape: (length: string) => string): Rule {
  return async ({ args: [list, dimension] }, typeOf) => {
    if (!list || !dimension) return undefined;
    const lengths = Array.from(
      { length: dimensions(await typeOf(list)) || 1 },
      (_, i) => `WHEN ${i + 1} THEN len($1${'[1]'.repeat(i)})`,
    );
    return sql(`CAST(${shape(`nullif(CASE $2 ${lengths.join(' ')} END, 0)`)} AS INTEGER)`, list, dimension);
  };
}

/** A rule whose first argument is an array of the second's type, should it be a string. */
function withElement(template: string): Rule {
  return async ({ args: [list, ...rest] }, typeOf) => {
    const type = stringOf(list) === undefined || !rest[0] ? undefined : await typeOf(rest[0]);
    return list && rest.length > 0 ? sql(template, type ? typedAs(list, `${type}[]`) : list, ...rest) : undefined;
  };
}

const arrayToString: Rule = async ({ args: [list, separator, filler] }, typeOf) => {
  if (!list || !separator) return undefined;
  const type = await typeOf(list);
  const flat = dimensions(type) === 2 ? call('flatten', list) : list;
  let inner = type;
  while (isList(inner)) inner = elementType(inner);
  const texts = await eachElement(flat, 0, (each) => asOutput(each, inner));
  const kept = 'list_filter(list_transform($1, lambda item: coalesce(item, $3)), lambda item: item IS NOT NULL)';
  const template =
    textOf(separator) === undefined
      ? `substr(${joined(`list_transform(${kept}, lambda item: $2 || item)`, "''")}, length($2) + 1)`
      : joined(kept, '$2');
  return sql(template, texts, separator, filler ?? NULL);
};

export const ARRAY_RULES: Rules = {
  ...unchanged('array_prepend'),
  array_length: measuring((length) => length),
  array_upper: measuring((length) => length),
  array_lower: measuring((length) => `sign(${length})`),
  array_ndims: async ({ args: [list] }, typeOf) =>
    list && sql(`CASE WHEN len($1) > 0 THEN ${dimensions(await typeOf(list))} END`, list),
  cardinality: async ({ args: [list] }, typeOf) => {
    const depth = list ? dimensions(await typeOf(list)) : 0;
    return list && depth > 0
      ? sql(`CAST(len(${'flatten('.repeat(depth - 1)}$1${')'.repeat(depth - 1)}) AS INTEGER)`, list)
      : undefined;
  },
  array_position: (expr, typeOf) =>
    withElement(
      expr.args.length === 3 ? 'CAST(list_position($1[$3:], $2) + $3 - 1 AS INTEGER)' : 'list_position($1, $2)',
    )(expr, typeOf),
  array_positions: withElement(
    'CAST(list_filter(range(1, len($1) + 1), lambda place: $1[place] IS NOT DISTINCT FROM $2) AS INTEGER[])',
  ),
  array_append: withElement('list_concat($1, [$2])'),
  array_remove: withElement('list_filter($1, lambda item: item IS DISTINCT FROM $2)'),
  array_replace: withElement(
    'list_transform($1, lambda item: CASE WHEN item IS NOT DISTINCT FROM $2 THEN $3 ELSE item END)',
  ),
  array_cat: async ({ args }, typeOf) =>
    args.length === 2 ? sql(CONCATENATED, ...(await alike(args, typeOf))) : undefined,
  array_fill: byCount({ 2: 'list_transform(range($2[1]), lambda place: $1)' }),
  trim_array: byCount({ 2: '$1[1:len($1) - $2]' }),
  array_to_string: arrayToString,
  string_to_array: byCount({ 2: SPLIT, 3: `list_transform(${SPLIT}, lambda item: nullif(item, $3))` }),
};
