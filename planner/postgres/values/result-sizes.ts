/**
 * Marks the calls that can build a value far larger than their arguments with a formula for its bytes. The printer
 * turns the mark into a check, so the tree keeps its shape for the rules, for incremental refresh and for Trino.
 */

import { SMALL_BYTES } from '../../../parser/printing/size-guards.ts';
import type { Call, Expr, OperatorExpr, ResultSize } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isBlank, isList, numberOf, textOf } from '../../expressions/template.ts';

type Formula = (args: readonly Expr[], typeOf: TypeOf) => Promise<ResultSize | undefined> | ResultSize | undefined;

/** What a list takes for each element, besides the text of a long string. */
export const ELEMENT_BYTES = 16;
/** A replacement that is this many times as long as what it replaces is checked wherever its text comes from. */
const STEEP_GROWTH = 16;
const MAKES_LIST = /^(range|generate_series|list_|array_|equi_)|split$/;
const SPECIFIERS = String.raw`%[-+ #$.\d]+`;

function numberIn(value: string): string {
  return `CAST(${value} AS DOUBLE)`;
}

/** Template text for the bytes of any value, by its text. */
export function bytesOfText(value: string): string {
  return numberIn(`coalesce(strlen(CAST(${value} AS VARCHAR)), 0)`);
}

/** The bytes of a constant string. */
export function constantBytes(expr: Expr | undefined): number | undefined {
  const text = textOf(expr);
  return text === undefined ? undefined : Buffer.byteLength(text);
}

/** The bytes of an argument that is text. A constant is measured here, so that the formula does not repeat it. */
function textBytes(args: readonly Expr[], place: number): string {
  return constantBytes(args[place])?.toExponential() ?? bytesOfText(`$${place + 1}`);
}

/** Whether values of this type can be long, and so have a formula. */
export function isSizable(type: string | undefined): boolean {
  return type === 'VARCHAR' || type === 'JSON' || type === 'BLOB' || type === 'BIT' || isList(type);
}

async function valueBytes(args: readonly Expr[], place: number, typeOf: TypeOf): Promise<string> {
  const arg = args[place];
  if (!arg || isBlank(arg)) return '0';
  const type = await typeOf(arg);
  if (isList(type)) return `${ELEMENT_BYTES} * ${numberIn(`coalesce(len($${place + 1}), 0)`)}`;
  if (type === 'BLOB') return numberIn(`coalesce(octet_length($${place + 1}), 0)`);
  return type === undefined || isSizable(type) ? textBytes(args, place) : '0';
}

/** A formula for the argument at `place` times `unit` bytes. A small constant needs none. */
function counted(args: readonly Expr[], place: number, unit: string): ResultSize | undefined {
  const count = args[place];
  if (!count || isBlank(count) || (numberOf(count) ?? Infinity) * Number(unit) <= SMALL_BYTES) return undefined;
  return { most: `${numberIn(`$${place + 1}`)} * (${unit})` };
}

/** Template text for the bytes of a series as a list. A step of zero gives no list. */
export function seriesBytes(start: string, stop: string, step: string, isTimed: boolean): string {
  const measure = (value: string): string => (isTimed ? `epoch(${value})` : numberIn(value));
  return `${ELEMENT_BYTES} * (${measure(stop)} - ${measure(start)}) / nullif(${measure(step)}, 0)`;
}

const series: Formula = async (args, typeOf) => {
  const [first, , step] = args;
  if (
    !first ||
    args.some(isBlank) ||
    args.every((arg) => Math.abs(numberOf(arg) ?? Infinity) * ELEMENT_BYTES <= SMALL_BYTES)
  )
    return undefined;
  if (args.length === 1) return counted(args, 0, String(ELEMENT_BYTES));
  const types = step ? await mapInTurn(args, (arg) => typeOf(arg)) : [];
  // A lambda's variable has no known type, so its text tells whether it is a number or a time.
  if (types.includes(undefined)) {
    const read = (value: string, type: string): string => `TRY_CAST(CAST(${value} AS VARCHAR) AS ${type})`;
    const numbers = seriesBytes(read('$1', 'DOUBLE'), read('$2', 'DOUBLE'), read('$3', 'DOUBLE'), false);
    const times = seriesBytes(read('$1', 'TIMESTAMP'), read('$2', 'TIMESTAMP'), read('$3', 'INTERVAL'), true);
    return { most: `coalesce(${numbers}, ${times})`, place: typedPlace(args) };
  }
  if (!types.some((type) => /^(DATE|TIMESTAMP|INTERVAL)/.test(type ?? '')))
    return { most: seriesBytes('$1', '$2', step ? '$3' : '1', false), place: typedPlace(args) };
  const moment = (value: string): string => `CAST(${value} AS TIMESTAMP)`;
  return { most: seriesBytes(moment('$1'), moment('$2'), 'CAST($3 AS INTERVAL)', true), place: typedPlace(args) };
};

/** The first argument that is not a string without a type, which the check around it would make text. */
function typedPlace(args: readonly Expr[]): number {
  return Math.max(
    args.findIndex((arg) => !isBlank(arg) && !(arg.kind === 'literal' && arg.type === 'string')),
    0,
  );
}

const repeated: Formula = async (args, typeOf) => {
  const [value] = args;
  if (!value || isBlank(value)) return undefined;
  const type = await typeOf(value);
  const bytes = type === 'BLOB' || isList(type) ? await valueBytes(args, 0, typeOf) : textBytes(args, 0);
  const size = counted(args, 1, isList(type) ? `${bytes} + ${textBytes(args, 0)}` : bytes);
  return size && { ...size, isList: isList(type) };
};

const padded: Formula = (args) => {
  const fill = constantBytes(args[2]);
  // No character takes more than four bytes.
  const size = counted(args, 1, String(Math.min(fill ?? 4, 4)));
  return size && { most: `CASE WHEN $1 IS NOT NULL THEN ${size.most} END` };
};

const resized: Formula = (args) =>
  counted(args, 1, args[2] ? `${ELEMENT_BYTES} + ${textBytes(args, 2)}` : String(ELEMENT_BYTES));

/** The widths and precisions of printf, which are in its pattern or, for `*`, among its values. */
const formatted: Formula = (args) => {
  const pattern = textOf(args[0]);
  if (args.length < 2 || args.some(isBlank)) return undefined;
  const values = args.slice(1).map((_, i) => `coalesce(abs(TRY_CAST(CAST($${i + 2} AS VARCHAR) AS DOUBLE)), 0)`);
  if (pattern === undefined) {
    const specifiers = `CAST(regexp_extract_all($1, '${SPECIFIERS}') AS VARCHAR)`;
    const widths = String.raw`coalesce(list_sum(CAST(regexp_extract_all(${specifiers}, '\d+') AS DOUBLE[])), 0)`;
    return {
      most: String.raw`${widths} + CASE WHEN regexp_matches($1, '%[-+ #.\d]*\*') THEN ${values.join(' + ')} ELSE 0 END`,
    };
  }
  const numbers =
    pattern
      .match(new RegExp(SPECIFIERS, 'g'))
      ?.join()
      .match(/\d{1,15}/g) ?? [];
  const widths = numbers.reduce((sum, digits) => sum + Number(digits), 0);
  if (/%[-+ #.\d]*\*/.test(pattern)) return { most: [widths, ...values].join(' + ') };
  return widths > SMALL_BYTES ? { most: String(widths) } : undefined;
};

const joined: Formula = async (args, typeOf) => {
  const parts = await mapInTurn(args, (_, place) => valueBytes(args, place, typeOf));
  const sized = args.findIndex((arg, place) => parts[place] !== '0' && arg.kind !== 'literal');
  const place = sized >= 0 ? sized : parts.findIndex((part) => part !== '0');
  // A list keeps the formula flat, however many arguments there are.
  return place < 0
    ? undefined
    : { most: parts.length > 50 ? `list_sum([${parts.join(', ')}])` : parts.join(' + '), place };
};

function occurrences(args: readonly Expr[]): string {
  return `(${textBytes(args, 0)} - strlen(replace($1, $2, ''))) / greatest(${textBytes(args, 1)}, 1)`;
}

const replaced: Formula = (args) => {
  const [text, sought, added] = [0, 1, 2].map((place) => textBytes(args, place));
  if (args.length !== 3 || args.some(isBlank) || Number(added) <= Number(sought)) return undefined;
  return { most: `${text} * (1 + ${added})`, exact: `${text} + ${occurrences(args)} * (${added} - ${sought})` };
};

const replacedByPattern: Formula = (args) => {
  if (args.length < 3 || args.some(isBlank) || (constantBytes(args[2]) ?? 2) < 2) return undefined;
  const [text, added] = [textBytes(args, 0), textBytes(args, 2)];
  const flags = args.length > 3 ? ', $4' : '';
  const lengthWith = (filler: string): string => `strlen(regexp_replace($1, $2, '${filler}'${flags}))`;
  const groups = String.raw`(${added} - strlen(replace($3, '\', '')))`;
  const exact = `${text} + (${lengthWith('x')} - ${lengthWith('')}) * ${added} + (${text} - ${lengthWith('')}) * ${groups}`;
  return { most: `(1 + ${text}) * (1 + ${added})`, exact };
};

const split: Formula = (args) => {
  if (args.length !== 2 || args.some(isBlank)) return undefined;
  const text = textBytes(args, 0);
  const exact = `${text} + ${ELEMENT_BYTES} * CASE WHEN $2 = '' THEN ${text} ELSE ${occurrences(args)} END`;
  return { most: `${ELEMENT_BYTES} * ${text}`, exact };
};

/** A formula for a function that spells each byte of its argument with up to `factor` bytes. */
function spelled(factor: number): Formula {
  return async (args, typeOf) => {
    const bytes = await valueBytes(args, 0, typeOf);
    return bytes === '0' ? undefined : { most: `${factor} * ${bytes}` };
  };
}

/** A formula for a part of a text, whose length is the argument at `place` if the call has one. */
function partOfText(place: number): Formula {
  return async (args, typeOf) => {
    const whole = await valueBytes(args, 0, typeOf);
    if (whole === '0' || args.some(isBlank)) return undefined;
    const length = numberIn(`$${place + 1}`);
    return { most: args[place] ? `least(${whole}, CASE WHEN ${length} >= 0 THEN 4 * ${length} END)` : whole };
  };
}

function named(names: string, formula: Formula): [string, Formula][] {
  return names.split(' ').map((name) => [name, formula]);
}

/** DuckDB's functions whose result is as large as a number among their arguments says. */
const BY_COUNT = new Map<string, Formula>([
  ...named('range generate_series', series),
  ...named('repeat', repeated),
  ...named('lpad rpad', padded),
  ...named('list_resize array_resize', resized),
  ...named('printf', formatted),
  ...named('bitstring', (args) => counted(args, 1, '1')),
  ...named('equi_width_bins', (args) => counted(args, 2, String(ELEMENT_BYTES))),
]);

/** DuckDB's functions whose result is a multiple of their arguments. */
const BY_MULTIPLE = new Map<string, Formula>([
  ...named('|| concat concat_ws list_concat list_cat array_concat', joined),
  ...named('replace', replaced),
  ...named('regexp_replace', replacedByPattern),
  ...named('string_split str_split split', split),
  ...named('hex to_hex base64 to_base64 url_encode regexp_escape to_json', spelled(2)),
  ...named('bin to_binary', spelled(8)),
]);

/** DuckDB's functions that copy much of their first argument. One long value can stand beside every row of a batch. */
const BY_COPY = new Map<string, Formula>([
  ...named('substring substr', partOfText(2)),
  ...named('left right', partOfText(1)),
  ...named('translate trim ltrim rtrim', spelled(1)),
]);

/** The functions of Postgres's that are rewritten to some of those, with the ones that decide their size. */
const REWRITTEN = new Map<string, readonly string[]>([
  ['||', ['||', 'list_concat']],
  ...['array_cat', 'array_append', 'array_prepend'].map((name): [string, string[]] => [name, ['list_concat']]),
  ...['string_to_array', 'string_to_table'].map((name): [string, string[]] => [name, ['string_split']]),
  ...['quote_literal', 'quote_nullable', 'quote_ident'].map((name): [string, string[]] => [name, ['replace']]),
  ...['to_json', 'to_jsonb'].map((name): [string, string[]] => [name, ['to_json']]),
  ['encode', ['hex', 'to_base64', 'base64']],
  ['format', ['concat']],
  ...['substr', 'overlay'].map((name): [string, string[]] => [name, ['substr', 'substring']]),
  ['btrim', ['trim']],
]);

export function nameOf(expr: Expr): string {
  return expr.kind === 'call' ? expr.name : expr.kind === 'operator' ? expr.operator : '';
}

/** How the size of what the user wrote comes about, if it can be large. */
export function sizing(written: Expr): 'count' | 'join' | 'multiple' | 'copy' | undefined {
  const name = nameOf(written);
  if (BY_COUNT.has(name)) return 'count';
  if (written.kind === 'call' && BY_COPY.has(REWRITTEN.get(name)?.[0] ?? name)) {
    const length = numberOf(written.args[/^subs/.test(name) ? 2 : /^(left|right)$/.test(name) ? 1 : -1]) ?? -1;
    return length >= 0 && 4 * length <= SMALL_BYTES ? undefined : 'copy';
  }
  if (BY_MULTIPLE.get(REWRITTEN.get(name)?.[0] ?? name) === joined) return 'join';
  if (written.kind === 'call' && /^(regexp_)?replace$/.test(name)) {
    const [sought, added] = [name === 'replace' ? constantBytes(written.args[1]) : 1, constantBytes(written.args[2])];
    if ((added ?? Infinity) > STEEP_GROWTH * (sought ?? 1)) return 'count';
  }
  return BY_MULTIPLE.has(name) || REWRITTEN.has(name) ? 'multiple' : undefined;
}

/** Marks `part` of the rewrite of `written` with its size, if it is the call that builds the result. */
export async function withSize<T extends Call | OperatorExpr>(part: T, written: Expr, typeOf: TypeOf): Promise<T> {
  const name = nameOf(part);
  const builds = (REWRITTEN.get(nameOf(written)) ?? [nameOf(written)]).includes(name);
  const hasClauses =
    part.kind === 'call' &&
    (part.argNames?.some(Boolean) || part.over || part.distinct || part.filter || part.orderBy?.length);
  const isPlain = !hasClauses && !part.args.some((arg) => arg.kind === 'form' && arg.form === 'UNPACK');
  const formula =
    builds && isPlain && !part.size ? (BY_COUNT.get(name) ?? BY_MULTIPLE.get(name) ?? BY_COPY.get(name)) : undefined;
  const size = await formula?.(part.args, typeOf);
  return size ? { ...part, size: { isList: MAKES_LIST.test(name), ...size } } : part;
}
