/** Keys by which jsonb values compare as in Postgres. Their texts do not: 1.0 equals 1.00, and 9 comes before 10. */

import { JSONB } from '../../../parser/syntax/types.ts';
import { call, form, NULL } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { bracketsOf, JSON_STRING } from '../../../storage/layout/jsonb.ts';
import { elementType, given, isList, shared, sql } from '../../expressions/template.ts';
import { dimensions, storageOrder } from '../values/dimensions.ts';
import { documentOf, laidOutAsJsonb } from '../values/jsonb.ts';
import { eachElement, recordFields } from '../values/text-forms.ts';

/** Gives the key of a value of this type. */
export type KeyFunction = (value: Expr, type: string | undefined) => Promise<Expr>;

/** Whether a type is jsonb, or an array or a row with jsonb in it. */
export function holdsJsonb(type: string | undefined): type is string {
  return type?.includes(JSONB) === true;
}

/** Template text for a jsonb document without the zeros that end its fractions. Equal documents then have equal text. */
export function withoutTrailingZeros(json: string): string {
  const stripped = String.raw`regexp_replace(padded, '(${JSON_STRING}|\.\d*[1-9])0*|\.0+', '\1', 'g')`;
  return given(
    'padded',
    json,
    String.raw`CASE WHEN regexp_matches(padded, '\.\d*0(?:[,\]}]|$)') THEN ${stripped} ELSE padded END`,
  );
}

/**
 * Text that sorts as a scalar does: null, strings, numbers, then booleans. A number has the length of its whole part
 * before its digits, and a negative one has the complements of both.
 */
function scalarKey(json: string): string {
  const length = `strlen(split_part(${json}, '.', 1))`;
  const digits = `rtrim(replace(${json}, '.', ''), '0')`;
  return `CASE left(${json}, 1) WHEN 'n' THEN '1' WHEN '"' THEN '2' || json_extract_string(${json}, '$')
    WHEN 'f' THEN '5' WHEN 't' THEN '6' WHEN '-' THEN '3' || (999999999 - ${length}) || translate(${digits}, '0123456789', '9876543210') || '~'
    ELSE '4' || (100000000 + ${length}) || ${digits} END`;
}

/**
 * The kind and size of each array and object in `$1`, in the order of their opening brackets. DuckDB lists them level by
 * level. The nth opening bracket, if it is the pth of all brackets, stands at level 2n - p.
 */
function containerKeys(): string {
  const everyPart = (name: string): string => `list_concat([${name}($1)], ${name}($1, '$.**'))`;
  const described = `list_zip(${['json_type', 'json_array_length', 'json_keys'].map(everyPart).join(', ')})`;
  const key = `CASE struct_extract(part, 1) WHEN 'ARRAY' THEN '7' || (100000000 + struct_extract(part, 2))
    WHEN 'OBJECT' THEN '8' || (100000000 + len(struct_extract(part, 3))) END`;
  const byLevel = `list_filter(list_transform(${described}, lambda part: ${key}), lambda part: part IS NOT NULL)`;
  const brackets = `string_split(${bracketsOf('$1')}, '')`;
  const openings = `list_filter(list_transform(${brackets}, lambda bracket, p: CASE WHEN contains('[{', bracket) THEN p END), lambda p: p IS NOT NULL)`;
  const levels = `list_transform(${openings}, lambda p, n: (2 * n - p) * 4294967296 + n)`;
  const only = `CASE WHEN starts_with($1, '[') THEN '7' || (100000000 + json_array_length($1)) ELSE '8' || (100000000 + len(json_keys($1))) END`;
  return `CASE WHEN regexp_matches($1, '.[[{]') THEN list_select(${byLevel}, list_grade_up(list_grade_up(${levels}))) ELSE [${only}] END`;
}

/**
 * Postgres compares two documents token by token. Arrays come after scalars and objects after arrays, each by its size
 * first. An empty array that is a whole document comes before all else. Up to their first difference two documents have
 * the same punctuation, so a run of punctuation and plain strings is its own key once its quotes sort first.
 */
function documentKey(): string {
  const tokens = String.raw`regexp_extract_all($1, '(?:"[^"\\]*"|[ ,:\]}])+|${JSON_STRING}|[-.\w]+|[[{]')`;
  const key = String.raw`CASE WHEN token IN ('[', '{') THEN chr(0) || '*'
    WHEN contains(token, '\') THEN chr(0) || '2' || json_extract_string(token, '$') || chr(0) || '2'
    WHEN contains('" ,:]}', token[1]) THEN replace(token, '"', chr(0) || '2') ELSE chr(0) || ${scalarKey('token')} || ' ' END`;
  const keys = `list_transform(${tokens}, lambda token: ${key})`;
  const stretches = `string_split(list_aggr(${keys}, 'string_agg', ''), chr(0) || '*')[2:]`;
  const joined = `list_aggr(list_transform(list_zip(${containerKeys()}, ${stretches}),
    lambda pair: struct_extract(pair, 1) || struct_extract(pair, 2)), 'string_agg', chr(0))`;
  return `CASE WHEN $1 = '[]' THEN '0' WHEN left($1, 1) IN ('[', '{') THEN ${joined} ELSE ${scalarKey('$1')} END`;
}

/** Applies `change` to each jsonb value inside a value. */
function everyJsonb(change: (document: Expr) => Promise<Expr>): KeyFunction {
  const changed = async (value: Expr, type: string | undefined, depth: number): Promise<Expr> => {
    if (!holdsJsonb(type)) return value;
    if (type === JSONB) return change(documentOf(value));
    if (isList(type)) return eachElement(value, depth, (element) => changed(element, elementType(type), depth + 1));
    const fields = recordFields(type);
    if (!fields) return value;
    return shared(value, `record${depth}`, async (record) => {
      const members = await mapInTurn(fields, (field) =>
        changed(call('struct_extract', record, field.key), field.type, depth + 1),
      );
      const row = type.startsWith('TUPLE')
        ? call('row', ...members)
        : { ...call('struct_pack', ...members), argNames: fields.map(({ name }) => name) };
      return form('CASE', form('IS NOT NULL', record), row, NULL);
    });
  };
  return (value, type) => changed(value, type, 0);
}

const stripped = (document: Expr): Promise<Expr> => sql(withoutTrailingZeros('$1'), document);

/** Equal values have equal keys. */
export const equalityKey: KeyFunction = everyJsonb(stripped);

/** Gives keys that also sort as their values do. They cost more than `equalityKey`'s. */
export const sortKey: KeyFunction = async (value, type) => {
  const key = await everyJsonb((document) => sql(documentKey(), document))(value, type);
  return dimensions(type) > 1 && !holdsJsonb(type) ? storageOrder(key, type) : key;
};

/** Whether values of a type are sorted by `sortKey`: those that hold jsonb, and multidimensional arrays. */
export function hasSortKey(type: string | undefined): type is string {
  return holdsJsonb(type) || dimensions(type) > 1;
}

/** Normalizes a value, keeping its type, so that equal values have identical text. */
export const canonical: KeyFunction = everyJsonb(async (document) => laidOutAsJsonb(await stripped(document)));
