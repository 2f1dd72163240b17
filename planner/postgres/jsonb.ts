/**
 * A jsonb value is its text as Postgres prints it, inside a struct of one field. DuckDB forgets a type's alias, but a
 * struct survives DESCRIBE and storage, and equal documents have equal text, so they compare, group and join as equal.
 */
import { call, cast, form, text } from '../../parser/build.ts';
import { SqlError } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { quoteName } from '../../parser/quote.ts';
import { JSONB, JSONB_FIELD } from '../../parser/types.ts';
import { given, sql } from './template.ts';

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
/** Starts a string that stands for something else while DuckDB handles the document. jsonb cannot hold this character. */
const MARK = String.raw`\u0000`;
const ESCAPED_MARK = `\\${MARK}`;
const TOKEN = new RegExp(String.raw`${STRING}|[^\s"[\]{},:]+|\S`, 'g');
const MAX_DEPTH = 500;
const MAX_EXPONENT = 1000;

/** The text of the document that each jsonb expression made here was made from, in any layout. */
const origins = new WeakMap<Expr, Expr>();

/** SQL that puts a space after each comma and colon of compact JSON. The added comma keeps matches outside strings. */
export function spaced(json: string): string {
  return String.raw`left(regexp_replace(${json} || ',', '(?:${STRING}|[^",:])*[,:]', '\0 ', 'g'), -2)`;
}

/** SQL that turns a document's numbers into marked strings, because DuckDB would take them through a double. */
export function withNumbersKept(json: string): string {
  const next = String.raw`((?:${STRING}|[^"\d-])*)(-?\d[\d.eE+-]*)`;
  return String.raw`left(regexp_replace(${json} || ' 0', '${next}', '\1"${ESCAPED_MARK}#\2"', 'g'), -${MARK.length + 5})`;
}

/** SQL for the text that Postgres prints. DuckDB sorts keys by their bytes, so each has its length put before it. */
function normalized(kept: string): string {
  const tokens = `regexp_extract_all(CAST(json(${kept}) AS VARCHAR), '${STRING}:?|[^"]+')`;
  const length = String.raw`CASE WHEN contains(token, '\') THEN strlen(json_extract_string(left(token, -1), '$')) ELSE strlen(token) - 3 END`;
  const key = `'"${MARK}' || (${length} + 100000000) || substr(token, 2)`;
  const marked = `list_transform(${tokens}, lambda token: CASE WHEN ends_with(token, '":') THEN ${key} ELSE token END)`;
  const sorted = String.raw`regexp_replace(json_normalize(list_aggr(${marked}, 'string_agg', '')), '"${ESCAPED_MARK}\d{9}', '"', 'g')`;
  return spaced(String.raw`regexp_replace(${sorted}, '"${ESCAPED_MARK}#([^"]*)"', '\1', 'g')`);
}

/** SQL for the jsonb value of text that is laid out already. */
export function wrapped(normal: string): string {
  const value = `struct_pack(${quoteName(JSONB_FIELD)} := CAST(document AS JSON))`;
  return given('document', normal, `CASE WHEN document IS NOT NULL THEN ${value} END`);
}

/** SQL for the jsonb value of any JSON text. */
export function jsonbOfText(json: string): string {
  const kept = String.raw`CASE WHEN regexp_matches(written, '\d[.eE]|\d{19}') THEN ${withNumbersKept('written')} ELSE written END`;
  return wrapped(normalized(given('written', `CAST(CAST(${json} AS JSON) AS VARCHAR)`, kept)));
}

export async function toJsonb(json: Expr): Promise<Expr> {
  return cast(await sql(jsonbOfText('$1'), json), JSONB);
}

/** A part taken out of a jsonb value has its keys in order, and lacks only the spaces. */
export async function partAsJsonb(part: Expr): Promise<Expr> {
  const value = cast(await sql(wrapped(spaced('$1')), part), JSONB);
  origins.set(value, part);
  return value;
}

/** The JSON in a jsonb value. */
export function unwrapped(value: Expr): Expr {
  return cast(form('FIELD', value, text(JSONB_FIELD)), 'JSON');
}

/** As `unwrapped`, for a reader that does not mind the layout: in `j -> 'a' ->> 'b'` nothing is laid out. */
export function documentOf(value: Expr): Expr {
  return origins.get(value) ?? unwrapped(value);
}

function plainNumber(token: string): string {
  const [, sign, whole = '', fraction = '', exponent = '0'] = /^(-?)(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(token) ?? [];
  if (Math.abs(Number(exponent)) > MAX_EXPONENT)
    throw new SqlError('numeric_value_out_of_range', 'value overflows numeric format');
  const scale = fraction.length - Number(exponent);
  const value = BigInt(whole + fraction) * 10n ** BigInt(Math.max(-scale, 0));
  const digits = String(value).padStart(scale + 1, '0');
  return (value === 0n ? '' : sign) + (scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
}

function byLengthThenBytes(a: string, b: string): number {
  return Buffer.byteLength(a) - Buffer.byteLength(b) || Buffer.compare(Buffer.from(a), Buffer.from(b));
}

export function checkJson(literal: string, at?: number): void {
  try {
    JSON.parse(literal);
  } catch {
    throw new SqlError('invalid_text_representation', 'invalid input syntax for type json', { at });
  }
}

/** A constant is laid out here, since a thousand rows of VALUES would take DuckDB seconds to bind the other way. */
export function jsonbLiteral(literal: string, at?: number): Expr {
  checkJson(literal, at);
  const tokens = (literal.match(TOKEN) ?? []).filter((token) => token !== ',' && token !== ':');
  let index = 0;
  const value = (depth: number): string => {
    if (depth > MAX_DEPTH) throw new SqlError('statement_too_complex', 'the JSON value nests too deeply', { at });
    const token = tokens[index++] ?? '';
    if (token.startsWith('"')) return JSON.stringify(JSON.parse(token));
    if (token !== '[' && token !== '{') return /^[-\d]/.test(token) ? plainNumber(token) : token;
    const items: string[] = [];
    while (tokens[index] !== ']' && tokens[index] !== '}') items.push(value(depth + 1));
    index++;
    if (token === '[') return `[${items.join(', ')}]`;
    const entries = new Map(items.flatMap((key, i) => (i % 2 ? [] : [[JSON.parse(key) as string, items[i + 1]]])));
    const keys = [...entries.keys()].sort(byLengthThenBytes);
    return `{${keys.map((key) => `${JSON.stringify(key)}: ${entries.get(key)}`).join(', ')}}`;
  };
  const document = cast(text(value(0)), 'JSON');
  const jsonb = cast({ ...call('struct_pack', document), argNames: [JSONB_FIELD] }, JSONB);
  origins.set(jsonb, document);
  return jsonb;
}
