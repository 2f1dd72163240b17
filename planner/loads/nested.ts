/** Lists, maps and structs, which are given as JSON. One part that does not convert spoils the whole value. */
import { quoteName, quoteText } from '../../parser/quote.ts';
import { displayType, JSONB, printType, type SqlType } from '../../parser/types.ts';
import { given } from '../postgres/template.ts';
import { adviceFor } from './advice.ts';
import type { Slot } from './convention-signs.ts';
import { type Conversion, convertScalar, slotKind } from './conversions.ts';
import { markedNumbers, unmarked } from './json-numbers.ts';
import { shown, textList, when } from './text-sql.ts';

type Nested = Exclude<SqlType, { kind: 'scalar' }>;
/** Gives SQL about a text of some type. `depth` keeps the names of nested lambdas apart. */
type Visit = (text: string, type: SqlType, conversion: Conversion, depth: number) => string;

/** One sort of part of a nested value: a list's elements, a map's keys or values, or one field of a struct. */
interface Part {
  readonly type: SqlType;
  /** What it adds to the key of its slot. */
  readonly path: string;
  /** SQL for a list of its texts. A struct's field has one. */
  readonly texts: string;
}

/** The text of a JSON value inside another, as a conversion wants it: a string unquoted, unless JSON is the target. */
export function jsonPart(json: string, path: string, type: SqlType): string {
  const isJson = type.kind === 'scalar' && (type.name === 'JSON' || type.name === JSONB);
  return isJson
    ? `nullif(CAST(json_extract(${json}, ${path}) AS VARCHAR), 'null')`
    : `json_extract_string(${json}, ${path})`;
}

/** Whether a value of this type shows how a number in it was spelled. */
export function keepsSpelling(type: string): boolean {
  return /\b(VARCHAR|JSON|BLOB|ENUM)\b/.test(type);
}

function each(list: string, name: string, body: string): string {
  return `list_transform(${list}, lambda ${name}: ${body})`;
}

function lowerKeys(json: string): string {
  return each(`json_keys(${json})`, 'key', 'lower(key)');
}

function partsOf(json: string, type: Nested): Part[] {
  const texts = (values: string, of: SqlType): string => each(values, 'member', jsonPart('member', "'$'", of));
  const members = `json_extract(${json}, '$.*')`;
  if (type.kind === 'list')
    return [{ type: type.element, path: '[]', texts: texts(`json_extract(${json}, '$[*]')`, type.element) }];
  if (type.kind === 'map')
    return [
      { type: type.key, path: '{key}', texts: `json_keys(${json})` },
      { type: type.value, path: '{}', texts: texts(members, type.value) },
    ];
  return type.fields.map(({ name, type: of }) => ({
    type: of,
    path: `.${name}`,
    texts: `[${jsonPart(`${members}[list_position(${lowerKeys(json)}, ${quoteText(name.toLowerCase())})]`, "'$'", of)}]`,
  }));
}

function hasShape(text: string, { kind }: Nested): string {
  return when(`json_valid(${text})`, `json_type(${text}) = '${kind === 'list' ? 'ARRAY' : 'OBJECT'}'`);
}

/** For a text of the right shape. `body` gets its JSON, and for each part a way to make a list from that part's texts. */
function takenApart(
  text: string,
  type: Nested,
  conversion: Conversion,
  depth: number,
  body: (json: string, parts: readonly ((visit: Visit) => string)[]) => string,
): string {
  const [json, item] = [`json${depth}`, `item${depth}`];
  const format = { ...conversion.format, type: 'json', decimalMark: undefined } as const;
  const parts = partsOf(json, type).map(({ type: of, path, texts }) => (visit: Visit): string => {
    const own = visit(item, of, { ...conversion, format, key: conversion.key + path }, depth + 1);
    return each(of.kind === 'scalar' ? each(texts, item, unmarked(item)) : texts, item, own);
  });
  return given(
    json,
    `coalesce(${markedNumbers(text, String(keepsSpelling(printType(type))))}, ${text})`,
    body(json, parts),
  );
}

/** The value of a text in which `faultIn` finds nothing. */
const soundValue: Visit = (text, type, conversion, depth) => {
  if (type.kind === 'scalar') return convertScalar(text, type, conversion);
  if (type.kind === 'union') return `TRY_CAST(${text} AS ${printType(type)})`;
  const value = takenApart(text, type, conversion, depth, (_, parts) => {
    const lists = parts.map((part) => part(soundValue));
    if (type.kind !== 'struct') return type.kind === 'map' ? `map(${lists.join(', ')})` : lists.join();
    return `struct_pack(${type.fields.map(({ name }, i) => `${quoteName(name)} := ${lists[i]}[1]`).join(', ')})`;
  });
  return when(`${text} IS NOT NULL`, value);
};

/** Why a struct would drop a value: it lacks that field, or the field is given twice. */
function strayField(json: string, names: readonly string[]): string {
  const withValues = `list_where(json_keys(${json}), ${each(`json_type(${json}, '$.*')`, 'kind', "kind <> 'NULL'")})`;
  const lacking = `list_filter(${withValues}, lambda field: list_position(${textList(names.map((name) => name.toLowerCase()))}, lower(field)) IS NULL)[1]`;
  return `coalesce('the struct has no field ' || ${shown(lacking)},
    ${when(`list_unique(${lowerKeys(json)}) < len(json_keys(${json}))`, "'a field is given twice'")})`;
}

/** Why a text, or the first faulty part of it, does not convert. It is NULL if all of it does. */
export function faultIn(text: string, type: SqlType, conversion: Conversion, depth = 0): string {
  const name = printType(type);
  if (type.kind === 'scalar' || type.kind === 'union')
    return when(
      `${text} IS NOT NULL AND ${soundValue(text, type, conversion, depth)} IS NULL`,
      `${shown(text)} || ${quoteText(` is not valid for ${displayType(name)}`)} || ${adviceFor(text, name, conversion)}`,
    );
  const inner = takenApart(text, type, conversion, depth, (json, parts) => {
    const faults = parts.map((part) => `list_any_value(${part(faultIn)})`);
    if (type.kind === 'struct')
      faults.push(
        strayField(
          json,
          type.fields.map((field) => field.name),
        ),
      );
    if (type.kind === 'map')
      faults.push(when(`list_unique(${parts[0]?.(soundValue)}) < len(json_keys(${json}))`, "'a key is given twice'"));
    if (type.kind === 'list' && type.size)
      faults.push(when(`json_array_length(${json}) <> ${type.size}`, `'it must have ${type.size} elements'`));
    return `coalesce(${faults.join(', ')})`;
  });
  const wrongShape = `${depth > 0 ? shown(text) : "'it'"} || ' is not a JSON ${type.kind === 'list' ? 'array' : 'object'}'`;
  return `CASE WHEN ${hasShape(text, type)} THEN ${inner} WHEN ${text} IS NOT NULL THEN ${wrongShape} END`;
}

/** The value of a text of any type, or NULL if it does not convert. */
export function convert(text: string, type: SqlType, conversion: Conversion): string {
  const value = soundValue(text, type, conversion, 0);
  return type.kind === 'scalar'
    ? value
    : when(`${faultIn(text, type, conversion)} IS NULL`, `TRY_CAST(${value} AS ${printType(type)})`);
}

/** The slots of a column, at any depth. `texts` is SQL for a list of its texts in one record. */
export function slotsOf(texts: string, type: SqlType, { format, key }: Pick<Conversion, 'format' | 'key'>): Slot[] {
  if (type.kind === 'union') return [];
  if (type.kind === 'scalar') {
    const kind = slotKind(printType(type), format);
    return kind ? [{ key, kind, texts }] : [];
  }
  return partsOf('whole', type).flatMap((part) =>
    slotsOf(`flatten(${each(texts, 'whole', when(hasShape('whole', type), part.texts))})`, part.type, {
      format: { ...format, type: 'json' },
      key: key + part.path,
    }),
  );
}
