/**
 * Lists, maps and structs, which are given as JSON. One part that does not convert spoils the whole value.
 *
 * The engine's work to plan an expression doubles with each lambda around it, and cannot be interrupted. So only a list
 * or a map puts a lambda around the conversion of its parts. Structs are taken apart beforehand, in a lambda's argument.
 */
import { present, SqlError } from '../../parser/error.ts';
import { quoteName, quoteText } from '../../parser/quote.ts';
import { displayType, JSONB, printType, type SqlType } from '../../parser/syntax/types.ts';
import { unmarked } from '../../storage/layout/jsonb.ts';
import { given } from '../expressions/template.ts';
import { adviceFor } from './advice.ts';
import { type Conversion, convertScalar, slotKind } from './conversions.ts';
import { markedNumbers } from './json-numbers.ts';
import type { ConventionSlot } from './notations.ts';
import { shown, textList, when } from './text-sql.ts';

type NestedType = Exclude<SqlType, { kind: 'scalar' }>;
type StructType = Extract<SqlType, { fields: unknown }>;

/** How many lists and maps may lie one inside another. Structs do not count. */
const MAX_COLLECTION_DEPTH = 8;

/** A value, or a part of one, whose text is at hand. */
interface NestedValue {
  /** SQL that is cheap to repeat. */
  readonly text: string;
  readonly type: SqlType;
  readonly conversion: Conversion;
  /** The nesting depth, which is 0 for the whole value. It keeps the names of nested lambdas apart. */
  readonly depth: number;
  /** A struct's fields, once `spread` has taken it apart. */
  readonly fields?: readonly NestedValue[];
}

type Visitor = (item: NestedValue) => string;

/** One sort of part of a nested value: a list's elements, a map's keys or values, or one field of a struct. */
interface ChildType {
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

function partsOf(json: string, type: NestedType): ChildType[] {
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

function hasShape(text: string, { kind }: NestedType): string {
  return when(`json_valid(${text})`, `json_type(${text}) = '${kind === 'list' ? 'ARRAY' : 'OBJECT'}'`);
}

/** The item's JSON, with its numbers marked if taking it apart would otherwise alter them. */
function exactJson({ text, type }: NestedValue): string {
  return `coalesce(${markedNumbers(text, String(keepsSpelling(printType(type))))}, ${text})`;
}

function partItem({ conversion, depth }: NestedValue, { type, path }: ChildType, text: string): NestedValue {
  const format = { ...conversion.format, type: 'json', decimalMark: undefined } as const;
  return { text, type, conversion: { ...conversion, format, key: conversion.key + path }, depth: depth + 1 };
}

/** A list of the texts of a struct's fields. They are all NULL if its own text has the wrong shape. */
function fieldTexts(item: NestedValue, type: StructType): string {
  const texts = type.fields.map(({ name, type: of }) => {
    const text = jsonPart(`members[list_position(names, ${quoteText(name.toLowerCase())})]`, "'$'", of);
    return of.kind === 'scalar' ? unmarked(text) : text;
  });
  return `CASE WHEN ${hasShape(item.text, type)}
    THEN invoke(lambda members, names: [${texts.join(', ')}], json_extract(${exactJson(item)}, '$.*'), ${lowerKeys(item.text)})
    ELSE ${textList(texts.map(() => undefined))} END`;
}

/**
 * Takes apart a struct, and the structs that are its fields at any depth. `texts` is SQL for one list of all their texts
 * and their fields' texts, and `item` reads that list as `texts` followed by its depth.
 */
function spread(whole: NestedValue): { texts: string; item: NestedValue } {
  const name = `texts${whole.depth}`;
  let count = 0;
  const nextText = (): string => `${name}[${++count}]`;
  const root = { ...whole, text: nextText() };
  const fieldsOf = new Map<NestedValue, NestedValue[]>();
  let texts = `[${whole.text}]`;
  for (let level: NestedValue[] = [root]; level.some(({ type }) => type.kind === 'struct'); ) {
    const added: string[] = [];
    level = level.flatMap((item) => {
      if (item.type.kind !== 'struct') return [];
      const fields = partsOf(item.text, item.type).map((part) => partItem(item, part, nextText()));
      fieldsOf.set(item, fields);
      added.push(fieldTexts(item, item.type));
      return fields;
    });
    texts = given(name, texts, `list_concat(${name}, ${added.join(', ')})`);
  }
  const withFields = (item: NestedValue): NestedValue => ({ ...item, fields: fieldsOf.get(item)?.map(withFields) });
  return { texts, item: withFields(root) };
}

/** For each sort of part of a list or map of the right shape, a list of what `visit` gives for its items. */
function visitParts(whole: NestedValue, type: NestedType, visit: Visitor): string[] {
  const name = `item${whole.depth + 1}`;
  return partsOf(exactJson(whole), type).map((part) => {
    const own = partItem(whole, part, name);
    if (own.type.kind !== 'struct')
      return each(own.type.kind === 'scalar' ? each(part.texts, name, unmarked(name)) : part.texts, name, visit(own));
    const { texts, item } = spread(own);
    return each(each(part.texts, name, texts), `texts${own.depth}`, visit(item));
  });
}

function collectionDepth(type: SqlType): number {
  if (type.kind === 'scalar' || type.kind === 'union') return 0;
  const below = Math.max(...partsOf('', type).map((part) => collectionDepth(part.type)));
  return type.kind === 'struct' ? below : below + 1;
}

function visitWhole(text: string, type: SqlType, conversion: Conversion, visit: Visitor): string {
  const depth = collectionDepth(type);
  // The advice is in the message, since a load keeps only that as the reason why a file failed.
  if (depth > MAX_COLLECTION_DEPTH)
    throw new SqlError(
      'statement_too_complex',
      `a column's type nests arrays and maps ${depth} levels deep; the limit is ${MAX_COLLECTION_DEPTH}: load the field as json, and pick it apart in a transform`,
    );
  const whole = { text, type, conversion, depth: 0 };
  if (type.kind !== 'struct') return visit(whole);
  const { texts, item } = spread(whole);
  return given('texts0', texts, visit(item));
}

/** The value of an item in which `firstFault` finds nothing. */
function soundValue(item: NestedValue): string {
  const { text, type, conversion, fields = [] } = item;
  if (type.kind === 'scalar') return convertScalar(text, type, conversion);
  if (type.kind === 'union') return `TRY_CAST(${text} AS ${printType(type)})`;
  const isGiven = `${text} IS NOT NULL`;
  if (type.kind === 'struct') {
    const values = type.fields.map(({ name }, i) => `${quoteName(name)} := ${soundValue(present(fields[i]))}`);
    return when(isGiven, `struct_pack(${values.join(', ')})`);
  }
  const lists = visitParts(item, type, soundValue).join(', ');
  return when(isGiven, type.kind === 'map' ? `map(${lists})` : lists);
}

/** Why a struct would drop a value: it lacks that field, or the field is given twice. */
function strayField(json: string, { fields }: StructType): string {
  const withValues = `list_where(json_keys(${json}), ${each(`json_type(${json}, '$.*')`, 'kind', "kind <> 'NULL'")})`;
  const lacking = `list_filter(${withValues}, lambda field: list_position(${textList(fields.map(({ name }) => name.toLowerCase()))}, lower(field)) IS NULL)[1]`;
  return `coalesce('the struct has no field ' || ${shown(lacking)},
    ${when(`list_unique(${lowerKeys(json)}) < len(json_keys(${json}))`, "'a field is given twice'")})`;
}

/** Why an item, or the first faulty part of it, does not convert, or NULL. `invalid` gives the reason for a single value. */
function firstFault(item: NestedValue, invalid: Visitor): string {
  const { text, type, depth, fields = [] } = item;
  if (type.kind === 'scalar' || type.kind === 'union')
    return when(`${text} IS NOT NULL AND ${soundValue(item)} IS NULL`, invalid(item));
  const visit: Visitor = (part) => firstFault(part, invalid);
  const faults =
    type.kind === 'struct'
      ? [...fields.map(visit), strayField(text, type)]
      : visitParts(item, type, visit).map((list) => `list_any_value(${list})`);
  if (type.kind === 'map') {
    const [keys] = visitParts(item, type, soundValue);
    faults.push(when(`list_unique(${keys}) < len(json_keys(${text}))`, "'a key is given twice'"));
  }
  if (type.kind === 'list' && type.size)
    faults.push(when(`json_array_length(${text}) <> ${type.size}`, `'it must have ${type.size} elements'`));
  const wrongShape = `${depth > 0 ? shown(text) : "'it'"} || ' is not a JSON ${type.kind === 'list' ? 'array' : 'object'}'`;
  return `CASE WHEN ${hasShape(text, type)} THEN coalesce(${faults.join(', ')}) WHEN ${text} IS NOT NULL THEN ${wrongShape} END`;
}

function whyInvalid({ text, type, conversion }: NestedValue): string {
  const name = printType(type);
  return `${shown(text)} || ${quoteText(` is not valid for ${displayType(name)}`)} || ${adviceFor(text, name, conversion)}`;
}

/** Why a text, or the first faulty part of it, does not convert. It is NULL if all of it does. */
export function faultIn(text: string, type: SqlType, conversion: Conversion): string {
  return visitWhole(text, type, conversion, (item) => firstFault(item, whyInvalid));
}

/** The value of a text of any type, or NULL if it does not convert. */
export function convert(text: string, type: SqlType, conversion: Conversion): string {
  if (type.kind === 'scalar') return convertScalar(text, type, conversion);
  // The advice is much of the SQL, and is left out where no one reads it.
  return visitWhole(text, type, conversion, (item) =>
    when(`${firstFault(item, () => "'invalid'")} IS NULL`, `TRY_CAST(${soundValue(item)} AS ${printType(type)})`),
  );
}

/** The slots of a column, at any depth. `texts` is SQL for a list of its texts in one record. */
export function slotsOf(
  texts: string,
  type: SqlType,
  { format, key }: Pick<Conversion, 'format' | 'key'>,
): ConventionSlot[] {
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
