/** A value as the text, or the JSON, that Postgres would make of it. NULL stays NULL. */

import {
  decimalType,
  FORMER_FREE_NUMERIC,
  isExact,
  isFloat,
  JSONB,
  PLAIN_DECIMAL,
  printType,
  readType,
} from '../../../parser/syntax/types.ts';
import { call, cast, form, NULL, number, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { elementType, given, isList, lambda, shared, sql, variable } from '../../expressions/template.ts';
import { quotedString } from './json-text.ts';
import { unwrapped } from './jsonb.ts';
import { TIME_TEXTS } from './time-texts.ts';

const PLAIN = 'CAST($1 AS VARCHAR)';
/** DuckDB writes an exponent from 1e16 on, and Postgres from `limit`, which is given as its number of zeros. */
function floatText(limit: number): string {
  const digits = `rtrim(replace(CAST(abs($1) AS VARCHAR), '.', ''), '0')`;
  const exponent = `printf('e+%02d', strpos(CAST(abs($1) AS VARCHAR), '.') - 2)`;
  return String.raw`CASE WHEN isnan($1) THEN 'NaN' WHEN isinf($1) THEN CASE WHEN $1 > 0 THEN 'Infinity' ELSE '-Infinity' END
    WHEN abs($1) < 1e${limit} OR contains(${PLAIN}, 'e') THEN regexp_replace(${PLAIN}, '\.0$', '')
    ELSE CASE WHEN $1 < 0 THEN '-' ELSE '' END || regexp_replace(${digits}, '^(\d)(\d)', '\1.\2') || ${exponent} END`;
}

/** Postgres abbreviates months, takes -1 for a plural, and signs a part that follows a negative one. */
const INTERVAL = String.raw`regexp_replace(regexp_replace(replace(${PLAIN}, 'month', 'mon'),
  '(-1 (?:year|mon|day))\b', '\1s', 'g'), '(-\d+ [a-z]+ )(\d)', '\1+\2', 'g')`;
const TRIMMED = `rtrim(rtrim(${PLAIN}, '0'), '.')`;
const TEXTS: Readonly<Record<string, string>> = {
  ...TIME_TEXTS,
  DOUBLE: floatText(15),
  FLOAT: floatText(6),
  INTERVAL,
  BLOB: String.raw`'\x' || lower(hex($1))`,
  [PLAIN_DECIMAL]: TRIMMED,
  [decimalType(FORMER_FREE_NUMERIC)]: TRIMMED,
};
const ARRAY_ELEMENT = String.raw`CASE WHEN $1 IS NULL THEN 'NULL' WHEN regexp_matches($1, '(?i)^$|^null$|[\s\v,{}"\\]')
  THEN '"' || regexp_replace($1, '["\\]', '\\\0', 'g') || '"' ELSE $1 END`;
const RECORD_FIELD = String.raw`CASE WHEN regexp_matches($1, '^$|[\s\v,()"\\]')
  THEN '"' || regexp_replace($1, '["\\]', '\0\0', 'g') || '"' ELSE $1 END`;

/** Whether DuckDB's own cast to text gives something else. */
export function printsDifferently(type: string | undefined): boolean {
  return type !== undefined && (type in TEXTS || type === JSONB || isList(type) || isRecord(type));
}

export async function eachElement(list: Expr, depth: number, change: (element: Expr) => Promise<Expr>): Promise<Expr> {
  const name = `element${depth}`;
  return call('list_transform', list, lambda([name], await change(variable(name))));
}

/** Template text that joins strings with a constant separator. DuckDB's own join gives NULL for an empty list. */
export function joined(list: string, separator: string): string {
  return given('parts', list, `CASE WHEN len(parts) = 0 THEN '' ELSE list_aggr(parts, 'string_agg', ${separator}) END`);
}

/** A value as Postgres's cast to text gives it. */
export async function asText(value: Expr, type: string | undefined, depth = 0): Promise<Expr> {
  if (type === 'VARCHAR') return value;
  if (type === JSONB) return cast(unwrapped(value), 'VARCHAR');
  const fields = type === undefined ? undefined : recordFields(type);
  if (fields)
    return shared(value, `record${depth}`, async (record) => {
      const members = await mapInTurn(fields, async (field, i) => [
        text(i > 0 ? ',' : '('),
        await sql(RECORD_FIELD, await asOutput(call('struct_extract', record, field.key), field.type, depth + 1)),
      ]);
      return form('CASE', form('IS NOT NULL', record), call('concat', ...members.flat(), text(')')), NULL);
    });
  if (!isList(type)) return sql(TEXTS[type ?? ''] ?? PLAIN, value);
  const inner = elementType(type);
  const elements = await eachElement(value, depth, async (element) => {
    const shown = await asOutput(element, inner, depth + 1);
    return isList(inner) ? form('COALESCE', shown, text('NULL')) : sql(ARRAY_ELEMENT, shown);
  });
  return sql(`'{' || ${joined('$1', "','")} || '}'`, elements);
}

/** A value as Postgres sends it to a client, which is also how concat and format print their arguments. */
export async function asOutput(value: Expr, type: string | undefined, depth = 0): Promise<Expr> {
  return type === 'BOOLEAN' ? sql(`left(${PLAIN}, 1)`, value) : asText(value, type, depth);
}

export function orJsonNull(json: Expr): Expr {
  return form('COALESCE', json, text('null'));
}

export function recordFields(type: string): { name: string; type: string; key: Expr }[] | undefined {
  if (!/^(STRUCT|TUPLE)\(/.test(type)) return undefined;
  const read = readType(type);
  if (read.kind === 'struct')
    return read.fields.map((field) => ({ name: field.name, type: printType(field.type), key: text(field.name) }));
  if (read.kind !== 'scalar' || read.name !== 'TUPLE') return undefined;
  return read.modifiers.map((each, i) => ({ name: `f${i + 1}`, type: each, key: number(i + 1) }));
}

export function isRecord(type: string): boolean {
  return recordFields(type) !== undefined;
}

/** JSON as text. It is put together from strings, because DuckDB's builders would turn 1.50 into 1.5. */
export async function asJson(value: Expr, type: string | undefined, depth = 0): Promise<Expr> {
  const quoted = (string: string): string => `CAST(to_json(${string}) AS VARCHAR)`;
  if (type === undefined) return sql(quoted('$1'), value);
  if (type === 'JSON' || type === JSONB || type === 'BOOLEAN' || isExact(type)) return asText(value, type);
  if (isFloat(type))
    return sql(
      `CASE WHEN $1 IN ('NaN', 'Infinity', '-Infinity') THEN ${quoted('$1')} ELSE $1 END`,
      await asText(value, type),
    );
  if (isList(type)) {
    const element = async (each: Expr): Promise<Expr> => orJsonNull(await asJson(each, elementType(type), depth + 1));
    return sql(`'[' || ${joined('$1', "','")} || ']'`, await eachElement(value, depth, element));
  }
  if (type.startsWith('TIMESTAMP'))
    return sql(
      quoted(String.raw`regexp_replace(regexp_replace($1, ' ', 'T'), '(T.*[+-]\d\d)( BC)?$', '\1:00\2')`),
      await asText(value, type),
    );
  if (type === 'VARCHAR') return sql(quotedString('$1'), value);
  const fields = recordFields(type);
  if (!fields) return sql(quoted('$1'), printsDifferently(type) ? await asText(value, type) : value);
  return shared(value, `record${depth}`, async (record) => {
    const members = await mapInTurn(fields, async (field, i) => [
      text(`${i > 0 ? ',' : ''}${JSON.stringify(field.name)}:`),
      orJsonNull(await asJson(call('struct_extract', record, field.key), field.type, depth + 1)),
    ]);
    const object = call('concat', text('{'), ...members.flat(), text('}'));
    return form('CASE', form('IS NOT NULL', record), object, NULL);
  });
}
