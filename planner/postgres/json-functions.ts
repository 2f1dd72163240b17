/** The json_ and jsonb_ functions that give one value. Most come in both kinds, which differ in layout. */
import { call, cast, column, form, TRUE, text } from '../../parser/build.ts';
import { SqlError } from '../../parser/error.ts';
import type { Call, Expr } from '../../parser/query.ts';
import { JSONB } from '../../parser/types.ts';
import { mapInTurn } from '../../parser/walk.ts';
import type { TypeOf } from '../scope.ts';
import { sortedIfDistinct } from './aggregates.ts';
import { typedAs } from './casts.ts';
import { edited, followed, jsonIn, objectOf, withValueAt } from './json-operators.ts';
import { toJsonb, unwrapped } from './jsonb.ts';
import { isList, type Rule, type Rules, sql, textOf, unchanged, unless } from './template.ts';
import { asJson, asText, eachElement, isRecord, joined, orJsonNull } from './text-forms.ts';

const TYPE_NAME = `CASE json_type($1) WHEN 'VARCHAR' THEN 'string' WHEN 'UBIGINT' THEN 'number' WHEN 'BIGINT' THEN 'number'
  WHEN 'DOUBLE' THEN 'number' ELSE lower(json_type($1)) END`;
const ARRAY_LENGTH = unless(
  "json_type($1) <> 'ARRAY'",
  'invalid_parameter_value',
  "'cannot get array length of a non-array'",
  'CAST(json_array_length($1) AS INTEGER)',
);
const KEY = unless('$1 IS NULL', 'invalid_parameter_value', "'a key of a JSON object must not be null'", '$1');

function isBinary({ name }: Call): boolean {
  return name.includes('jsonb');
}

async function finished(expr: Call, json: Expr): Promise<Expr> {
  return isBinary(expr) ? toJsonb(json) : cast(json, 'JSON');
}

/** A function's first argument, with its type. A string takes the kind that the function's name gives. */
export async function documentArgument(expr: Call, typeOf: TypeOf): Promise<[Expr, string | undefined] | undefined> {
  const value = expr.args[0] && typedAs(expr.args[0], isBinary(expr) ? JSONB : 'JSON');
  return value && [value, await typeOf(value)];
}

function reading(template: string): Rule {
  return async (expr, typeOf) => {
    const found = expr.args.length === 1 ? await documentArgument(expr, typeOf) : undefined;
    return found && sql(template, jsonIn(...found));
  };
}

async function memberValue(value: Expr, typeOf: TypeOf): Promise<Expr> {
  return orJsonNull(await asJson(value, await typeOf(value)));
}

async function keyOf(key: Expr, typeOf: TypeOf): Promise<Expr> {
  return textOf(key) === undefined ? sql(KEY, cast(await asText(key, await typeOf(key)), 'VARCHAR')) : key;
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
  const mayRepeat = new Set(keys.map(textOf).filter((key) => key !== undefined)).size < keys.length;
  if (isBinary(expr) && mayRepeat)
    return toJsonb(await sql(objectOf('$1', '$2'), form('ARRAY', ...keys), form('ARRAY', ...values)));
  const members = keys.map((key, i) => call('concat', call('to_json', key), text(' : '), ...values.slice(i, i + 1)));
  return finished(expr, listed('{', members, '}'));
};

/** The values are gathered as they are, so that DISTINCT, ORDER BY, FILTER and OVER mean what they always do. */
const aggregate: Rule = async (expr, typeOf) => {
  const value = await onlyArgument(expr, typeOf);
  if (!value) return undefined;
  const type = await typeOf(value);
  const list = sortedIfDistinct({ ...expr, name: 'array_agg', args: [value] });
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
  const each = (shown: string): string => `list_transform($1, lambda pair: ${shown})`;
  const template = isBinary(expr)
    ? objectOf(each('pair[1]'), each('pair[2]'))
    : `'{ ' || ${joined(each("to_json(pair[1]) || ' : ' || pair[2]"), "', '")} || ' }'`;
  return finished(expr, await sql(template, pairs));
};

const extractPath: Rule = async (expr, typeOf) => {
  const [, ...steps] = expr.args;
  const found = await documentArgument(expr, typeOf);
  // DuckDB's function of this name takes one path in its own notation.
  if (!found || (steps.length === 1 && /^(\$[.[]|\/)/.test(textOf(steps[0]) ?? ''))) return undefined;
  return followed(...found, form('ARRAY', ...steps), expr.name.endsWith('_text'));
};

const IN_BOTH_KINDS: Rules = {
  typeof: reading(TYPE_NAME),
  array_length: reading(ARRAY_LENGTH),
  build_array: buildArray,
  build_object: buildObject,
  agg: aggregate,
  object_agg: objectAggregate,
  extract_path: extractPath,
  extract_path_text: extractPath,
};

export const JSON_RULES: Rules = {
  ...unchanged('json_object json_strip_nulls'),
  ...Object.fromEntries(
    Object.entries(IN_BOTH_KINDS).flatMap(([name, rule]) => [
      [`json_${name}`, rule],
      [`jsonb_${name}`, rule],
    ]),
  ),
  to_json: toJson,
  to_jsonb: toJson,
  row_to_json: toJson,
  array_to_json: toJson,
  jsonb_set: ({ args: [value, path, replacement, creates = TRUE] }) =>
    value && path && replacement && withValueAt(value, path, replacement, creates),
  jsonb_strip_nulls: ({ args }) => (args.length === 1 ? edited('json_strip_nulls($1)', args) : undefined),
  jsonb_pretty: ({ args: [value] }) => value && cast(call('json_pretty', unwrapped(typedAs(value, JSONB))), 'VARCHAR'),
};

/** DuckDB's own JSON functions would take a jsonb value's struct for an object. */
export async function withPlainJson(expr: Call, typeOf: TypeOf): Promise<Call> {
  if (!/(^|_)json(_|$)/.test(expr.name)) return expr;
  return {
    ...expr,
    args: await mapInTurn(expr.args, async (arg) => ((await typeOf(arg)) === JSONB ? unwrapped(arg) : arg)),
  };
}
