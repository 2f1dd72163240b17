/**
 * Template text that takes JSON apart as text. DuckDB's JSON functions read a fraction as a double, drop the spaces of a
 * part, and take the first of two equal keys. Postgres keeps the digits and the spaces, and takes the last.
 */
import { quoteText } from '../../../parser/quote.ts';
import { JSON_STRING, withLowerEscapes } from '../../../storage/layout/jsonb.ts';
import { given, unless } from '../../expressions/template.ts';

/** A regular expression cannot count brackets, so it spells out this many levels of them. */
const LEVELS = 32;
const FLAT = String.raw`${JSON_STRING}|[^"[\]{}]`;
/** Matches an array or an object. A match with too many levels runs to the end of the text, which callers test for. */
const CONTAINER = [`[[{](?:${FLAT}|`.repeat(LEVELS), '[[{](?s:.*)$', String.raw`)*(?:[\]}]|$)`.repeat(LEVELS)].join('');
const VALUE = String.raw`${JSON_STRING}|[-+.\w]+|${CONTAINER}`;
/** The start of a number, after its sign, that has more digits than a double keeps. */
export const LONG_NUMBER = String.raw`[\d.]{17}`;
/** The start of a number that DuckDB may write in another way. */
export const RESPELLED_NUMBER = String.raw`-?(?:${LONG_NUMBER}|\d+\.\d*0\b|[\d.]+[eE]|0\.00000)|-0\b`;
const SHORT_ESCAPES: Readonly<Record<string, string>> = {
  '"': '"',
  '\\': '\\\\',
  '/': '/',
  '\b': 'b',
  '\f': 'f',
  '\n': 'n',
  '\r': 'r',
  '\t': 't',
};

function unlessTooDeep(fault: string, value: string): string {
  return unless(fault, 'program_limit_exceeded', `'cannot take apart JSON that nests over ${LEVELS} levels'`, value);
}

/** Whether a document is an array, for `[`, or an object, for `{`. */
export function opensWith(json: string, bracket: '[' | '{'): string {
  return String.raw`regexp_matches(${json}, '^\s*[${bracket}]')`;
}

/** Text as a JSON string. */
export function quotedString(text: string): string {
  return withLowerEscapes(`CAST(to_json(${text}) AS VARCHAR)`);
}

/** What json_typeof calls a document. */
export function typeName(json: string): string {
  return String.raw`CASE regexp_extract(${json}, '\S') WHEN '{' THEN 'object' WHEN '[' THEN 'array' WHEN '"' THEN 'string'
    WHEN 't' THEN 'boolean' WHEN 'f' THEN 'boolean' WHEN 'n' THEN 'null' ELSE CASE WHEN ${json} IS NOT NULL THEN 'number' END END`;
}

/** The elements of an array, or the keys and values of an object by turns, each as it is written. */
export function partsOf(json: string): string {
  const found = String.raw`regexp_extract_all(regexp_replace(${json}, '^\s*.', '') || ' ', '${VALUE}')`;
  return given('found', found, unlessTooDeep("ends_with(found[-1], ' ')", 'found'));
}

/** A part as `->>` gives it: a string without its quotes, NULL for null, and anything else as it is written. */
export function partText(part: string): string {
  return `CASE WHEN starts_with(${part}, '"') THEN json_extract_string(${part}, '$') WHEN ${part} <> 'null' THEN ${part} END`;
}

/** The document as an empty path gives it. Postgres keeps the white space before a scalar that it need not decode. */
export function wholeOf(json: string, asText: boolean): string {
  return String.raw`regexp_replace(${json}, '^\s+([[{${asText ? '"n' : ''}])|\s+$', '\1', 'g')`;
}

/** A pattern for every way to write a key. */
function spellingsOf(key: string): string {
  const characters = [...key].map((character) => {
    const units = character.split('').map((unit) => `\\\\u(?i:${unit.charCodeAt(0).toString(16).padStart(4, '0')})`);
    const short = SHORT_ESCAPES[character];
    const plain = /["\\]/.test(character) ? [] : [`\\x{${character.codePointAt(0)?.toString(16)}}`];
    return `(?:${[...plain, units.join(''), ...(short ? [`\\\\${short}`] : [])].join('|')})`;
  });
  return `"${characters.join('')}"`;
}

/** The value under a constant key. It takes two passes over the text, and a quarter of the time of `valueUnder`. */
export function valueUnderConstant(json: string, key: string): string {
  const upToValue = String.raw`^\s*\{(?:${FLAT}|${CONTAINER})*(?:${spellingsOf(key)}\s*:\s*|$)`;
  const rest = `regexp_replace(${json} || ' ', ${quoteText(upToValue)}, ':')`;
  // regexp_extract would compile the pattern each time that the statement is bound.
  const value = `substr(rest, 2, length(rest) - length(regexp_replace(rest, '^:(?:${VALUE})', ':')))`;
  return given('rest', rest, unlessTooDeep("rest = ':'", `CASE WHEN starts_with(rest, ':') THEN ${value} END`));
}

/** The value under a key, or NULL if the document is no object or lacks the key. */
export function valueUnder(json: string, key: string): string {
  const isKey = `place % 2 = 1 AND ${partText('part')} = ${key}`;
  const place = `list_max(list_transform(parts, lambda part, place: CASE WHEN ${isKey} THEN place END))`;
  return `CASE WHEN ${opensWith(json, '{')} THEN ${given('parts', partsOf(json), `parts[${place} + 1]`)} END`;
}

/** The element at an index, which counts from 0, or back from -1. */
export function elementAt(json: string, index: string): string {
  return `CASE WHEN ${opensWith(json, '[')} THEN list_extract(${partsOf(json)}, CAST(${index} AS BIGINT) + CAST(${index} >= 0 AS BIGINT)) END`;
}

/** The index that a step of a path stands for in an array, or NULL. */
export function indexIn(step: string): string {
  return String.raw`CASE WHEN regexp_full_match(${step}, '\s*[-+]?\d+') THEN TRY_CAST(${step} AS INTEGER) END`;
}

/** Whether a text has, outside its strings, what DuckDB takes for JSON though it is none: NaN, Infinity or a trailing comma. */
export function isLaxJson(text: string): string {
  return String.raw`regexp_matches(${text}, '^(?:${JSON_STRING}|[^"])*(?:[nN][aA][nN]|[iI][nN][fF]|,\s*[\]}])')`;
}
