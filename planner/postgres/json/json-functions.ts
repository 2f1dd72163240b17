/** The json_ and jsonb_ functions that return one value. Most have both variants, which differ in their text layout. */

import { SqlError } from '../../../parser/error.ts';
import { JSONB } from '../../../parser/syntax/types.ts';
import { call, cast, column, form, TRUE, text } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { unmarked, withLowerEscapes, withNumbersMarked } from '../../../storage/layout/jsonb.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isList, type Rule, type Rules, sql, stringOf, textOf, unless } from '../../expressions/template.ts';
import { sortedIfDistinct } from '../aggregates/aggregates.ts';
import { castAs, typedAs } from '../casts/casts.ts';
import { withFitArgument } from '../casts/variants.ts';
import { asPath, followed, jsonIn } from '../values/json-paths.ts';
import { opensWith, partsOf, partText, quotedString, typeName } from '../values/json-text.ts';
import { toJsonb, unwrapped, wrapped } from '../values/jsonb.ts';
import { asJson, asText, eachElement, isRecord, joined, orJsonNull } from '../values/text-forms.ts';
import { edited, jsonbOperator, operandText, withValueAt, withValueInserted } from './json-operators.ts';
import { comparedByValue } from './jsonb-comparisons.ts';
import { holdsJsonb } from './jsonb-keys.ts';

const ARRAY_LENGTH = unless(
  "json_type($1) <> 'ARRAY'",
  'invalid_parameter_value',
  "'cannot get array length of a non-array'",
  'CAST(json_array_length($1) AS INTEGER)',
);
const PAIRS = unless('len($1[1]) <> 2', 'array_subscript_error', "'array must have two columns'", 'flatten($1)');
const KEY = unless(
  '$1 IS NULL',
  'invalid_parameter_value',
  "'a key of a JSON object must not be null'",
  quotedString('$1'),
);
/** Postgres gives the closing bracket of an empty array or object a line of its own. */
const PRETTY = String.raw`regexp_replace(${unmarked(withLowerEscapes(`CAST(json_pretty(${withNumbersMarked('$1')}) AS VARCHAR)`))},
  '(?m)^( *)(.*[[{])([\]}],?)$', '\1\2' || chr(10) || '\1\3', 'g')`;
const FALSE: Expr = { kind: 'literal', type: 'boolean', text: 'false' };

function isBinary({ name }: Call): boolean {
  return name.includes('jsonb');
}

async function finished(expr: Call, json: Expr): Promise<Expr> {
  return isBinary(expr) ? toJsonb(json) : cast(json, 'JSON');
}

/** A function's first argument, with its type. A string takes the kind that the function's name gives. */
async function documentArgument(expr: Call, typeOf: TypeOf): Promise<[Expr, string | undefined] | undefined> {
  const value = expr.args[0] && typedAs(expr.args[0], isBinary(expr) ? JSONB : 'JSON');
  return value && [value, await typeOf(value)];
}

function reading(template: string): Rule {
  return async (expr, typeOf) => {
    const found = expr.args.length === 1 ? await documentArgument(expr, typeOf) : undefined;
    return found && sql(template, await jsonIn(...found));
  };
}

async function memberValue(value: Expr, typeOf: TypeOf): Promise<Expr> {
  return orJsonNull(await asJson(value, await typeOf(value)));
}

/** A key as a JSON string. */
async function keyOf(key: Expr, typeOf: TypeOf): Promise<Expr> {
  const name = textOf(key);
  if (name !== undefined) return text(JSON.stringify(name));
  return sql(KEY, cast(await asText(key, await typeOf(key)), 'VARCHAR'));
}

function listed(open: string, items: readonly Expr[], close: string): Expr {
  return call('concat', text(open), ...items.flatMap((item, i) => (i > 0 ? [text(', '), item] : [item])), text(close));
}

/** A call's only argument, where `t.*` is the whole row, as `t` is. */
async function onlyArgument({ args: [value, extra] }: Call, typeOf: TypeOf): Promise<Expr | undefined> {
  if (extra) return undefined;
  const row = value?.kind === 'star' && value.relation && !value.columns ? column(value.relation) : undefined;
  return row && isRecord((await typeOf(row)) ?? 'VARCHAR') ? row : value;
}

/** With `true` after it, an array or a row has a line for each of its parts. */
const toLines: Rule = async (expr, typeOf) => {
  const [, isPretty, extra] = expr.args;
  if (!isPretty || extra) return toJson(expr, typeOf);
  const json = await toJson({ ...expr, args: expr.args.slice(0, 1) }, typeOf);
  const separator = `CASE WHEN place = 1 THEN '' WHEN place % 2 = 0 AND starts_with($1, '{') THEN ':' ELSE ',\n ' END`;
  const lines = joined(`list_transform(${partsOf('$1')}, lambda part, place: ${separator} || part)`, "''");
  const template = `CASE WHEN $2 THEN left($1, 1) || ${lines} || right($1, 1) WHEN NOT $2 THEN $1 END`;
  return json && cast(await sql(template, cast(json, 'VARCHAR'), cast(isPretty, 'BOOLEAN')), 'JSON');
};

const toJson: Rule = async (expr, typeOf) => {
  const value = await onlyArgument(expr, typeOf);
  return value ? finished(expr, await asJson(value, await typeOf(value))) : undefined;
};

const buildArray: Rule = async (expr, typeOf) =>
  finished(expr, listed('[', await mapInTurn(expr.args, (arg) => memberValue(arg, typeOf)), ']'));

const buildObject: Rule = async (expr, typeOf) => {
  if (expr.args.length % 2)
    throw new SqlError('invalid_parameter_value', 'argument list must have even number of elements', { at: expr.at });
  const parts = await mapInTurn(expr.args, (arg, i) => (i % 2 ? memberValue(arg, typeOf) : keyOf(arg, typeOf)));
  const [keys, values] = [parts.filter((_, i) => i % 2 === 0), parts.filter((_, i) => i % 2)];
  const members = keys.map((key, i) => call('concat', key, text(' : '), ...values.slice(i, i + 1)));
  return finished(expr, listed('{', members, '}'));
};

/** The values are gathered as they are, so that DISTINCT, ORDER BY, FILTER and OVER mean what they always do. */
const aggregate: Rule = async (expr, typeOf) => {
  const value = await onlyArgument(expr, typeOf);
  if (!value) return undefined;
  const type = await typeOf(value);
  const gathered: Call = { ...expr, name: 'array_agg', args: [value] };
  const list = expr.distinct && holdsJsonb(type) ? await comparedByValue(gathered, typeOf) : sortedIfDistinct(gathered);
  const texts = await eachElement(list, 0, async (each) => orJsonNull(await asJson(each, type, 1)));
  const separator = type && (isList(type) || isRecord(type)) ? ', \n ' : ', ';
  return finished(expr, await sql(`'[' || ${joined('$1', '$2')} || ']'`, texts, text(separator)));
};

const objectAggregate: Rule = async (expr, typeOf) => {
  const [key, value, extra] = expr.args;
  if (!key || !value || extra) return undefined;
  const pairs: Call = {
    ...expr,
    name: 'array_agg',
    args: [form('ARRAY', await keyOf(key, typeOf), await memberValue(value, typeOf))],
  };
  const members = joined("list_transform($1, lambda pair: pair[1] || ' : ' || pair[2])", "', '");
  return finished(expr, await sql(`'{ ' || ${members} || ' }'`, pairs));
};

const extractPath: Rule = async (expr, typeOf) => {
  const [, ...steps] = expr.args;
  const found = await documentArgument(expr, typeOf);
  return found && followed(...found, form('ARRAY', ...steps), expr.name.endsWith('_text'));
};

/** json_object of an array of keys and one of values, or of one array of both. Other calls are left to DuckDB. */
const objectOfTexts: Rule = async (expr, typeOf) => {
  const [first, second, extra] = expr.args;
  const type = first && (await typeOf(first));
  if (!first || extra || (second && !isList(type) && !stringOf(first)?.startsWith('{'))) return undefined;
  const flat = type?.endsWith('][]') || /^\s*\{\s*\{/.test(stringOf(first) ?? '');
  const everyOther = (start: number): string => `list_filter($1, lambda item, place: place % 2 = ${start})`;
  const [keys, values] = second ? ['$1', '$2'] : [everyOther(1), everyOther(0)];
  const key = unless(
    'name IS NULL',
    'null_value_not_allowed',
    "'null value not allowed for object key'",
    quotedString('name'),
  );
  const members = `list_transform(names, lambda name, place: ${key} || ' : ' || coalesce(${quotedString('texts[place]')}, 'null'))`;
  const object = `CASE WHEN texts IS NOT NULL THEN '{' || ${joined(members, "', '")} || '}' END`;
  const checked = unless('len(names) <> len(texts)', 'array_subscript_error', "'each key must have one value'", object);
  const lists = flat && !second ? [await sql(PAIRS, castAs(first, 'VARCHAR[][]'))] : expr.args.map(asPath);
  return finished(expr, await sql(`invoke(lambda names, texts: ${checked}, ${keys}, ${values})`, ...lists));
};

/** For the functions that give rows: a list of a document's elements, keys or values. */
export function documentParts(which: 'elements' | 'keys' | 'values', asText: boolean): Rule {
  return async (expr, typeOf) => {
    const found = expr.args.length === 1 ? await documentArgument(expr, typeOf) : undefined;
    if (!found) return undefined;
    const [bracket, shape] = which === 'elements' ? (['[', 'array'] as const) : (['{', 'object'] as const);
    const parts =
      which === 'values' ? `list_filter(${partsOf('$1')}, lambda part, place: place % 2 = 0)` : partsOf('$1');
    const each = asText ? partText('part') : found[1] === JSONB ? wrapped('part') : 'CAST(part AS JSON)';
    const list = which === 'keys' ? 'json_keys($1)' : `list_transform(${parts}, lambda part: ${each})`;
    const message = `'cannot call ${expr.name} on a non-${shape}'`;
    return sql(
      unless(`NOT ${opensWith('$1', bracket)}`, 'invalid_parameter_value', message, list),
      await jsonIn(...found),
    );
  };
}

/** A driver that takes `?` for a parameter cannot send these operators, so its users call their functions. */
function asOperator(name: string): Rule {
  return ({ args }, typeOf) => (args.length === 2 ? jsonbOperator(name, args, typeOf) : undefined);
}

const IN_BOTH_KINDS: Rules = {
  object: objectOfTexts,
  typeof: reading(typeName('$1')),
  array_length: reading(ARRAY_LENGTH),
  build_array: buildArray,
  build_object: buildObject,
  agg: aggregate,
  object_agg: objectAggregate,
  extract_path: extractPath,
  extract_path_text: extractPath,
};

export const JSON_RULES: Rules = {
  ...Object.fromEntries(
    Object.entries(IN_BOTH_KINDS).flatMap(([name, rule]) => [
      [`json_${name}`, rule],
      [`jsonb_${name}`, rule],
    ]),
  ),
  to_json: toJson,
  to_jsonb: toJson,
  row_to_json: toLines,
  array_to_json: toLines,
  jsonb_set: ({ args: [value, path, replacement, creates = TRUE] }) =>
    value && path && replacement && withValueAt(value, path, replacement, creates),
  jsonb_strip_nulls: ({ args }) => (args.length === 1 ? edited('json_strip_nulls($1)', args) : undefined),
  jsonb_exists: asOperator('?'),
  jsonb_exists_any: asOperator('?|'),
  jsonb_exists_all: asOperator('?&'),
  jsonb_insert: ({ args: [value, path, addition, isAfter = FALSE] }) =>
    value && path && addition && withValueInserted(value, path, addition, isAfter),
  json_strip_nulls: reading(
    `CAST(${unmarked(withLowerEscapes(`CAST(json_strip_nulls(${withNumbersMarked('$1')}) AS VARCHAR)`))} AS JSON)`,
  ),
  jsonb_pretty: ({ args: [value] }) => value && sql(PRETTY, operandText(value)),
};

/** DuckDB's own JSON functions would take a jsonb value's struct for an object. */
export async function withPlainJson(expr: Call, typeOf: TypeOf): Promise<Call> {
  if (!/(^|_)json(_|$)/.test(expr.name)) return withFitArgument(expr, typeOf);
  const args = await mapInTurn(expr.args, async (arg) => ((await typeOf(arg)) === JSONB ? unwrapped(arg) : arg));
  return withFitArgument({ ...expr, args }, typeOf);
}
