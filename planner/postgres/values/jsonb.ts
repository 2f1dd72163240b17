/**
 * A jsonb value is its text as Postgres prints it, inside a struct of one field. DuckDB forgets a type's alias, but a
 * struct survives DESCRIBE and storage.
 */

import { SqlError } from '../../../parser/error.ts';
import { quoteName } from '../../../parser/quote.ts';
import { JSONB, JSONB_FIELD } from '../../../parser/syntax/types.ts';
import { call, cast, form, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { canonicalJsonb, EXPONENT_DIGITS, JSON_STRING } from '../../../storage/layout/jsonb.ts';
import { given, sql, unless } from '../../expressions/template.ts';
import { isLaxJson } from './json-text.ts';

const TOKEN = new RegExp(String.raw`${JSON_STRING}|[^\s"[\]{},:]+|\S`, 'g');
const MAX_DEPTH = 500;
export const EXCESS = String.raw`jsonb cannot hold \u0000, an exponent of over ${EXPONENT_DIGITS} digits, or thousands of levels`;

/** The text in each jsonb expression that was made here, so that a reader need not wrap and unwrap it. */
const origins = new WeakMap<Expr, Expr>();

/** SQL that wraps text as jsonb. The text must already be in jsonb's layout. */
export function wrapped(normal: string): string {
  const value = `struct_pack(${quoteName(JSONB_FIELD)} := CAST(document AS JSON))`;
  return given('document', normal, `CASE WHEN document IS NOT NULL THEN ${value} END`);
}

/** SQL for the jsonb value of valid JSON, or NULL if jsonb cannot hold it. */
export function jsonbOfText(json: string): string {
  return wrapped(given('written', `CAST(${json} AS VARCHAR)`, canonicalJsonb('written')));
}

/** Wraps text as jsonb. The text must already be in jsonb's layout, as any part of another jsonb value is. */
export async function laidOutAsJsonb(document: Expr): Promise<Expr> {
  const value = cast(await sql(wrapped('$1'), document), JSONB);
  origins.set(value, document);
  return value;
}

export async function toJsonb(json: Expr): Promise<Expr> {
  const fitting = `coalesce(${canonicalJsonb('written')}, ${unless('written IS NOT NULL', 'program_limit_exceeded', `'${EXCESS}'`, 'written')})`;
  return laidOutAsJsonb(await sql(given('written', 'CAST(CAST($1 AS JSON) AS VARCHAR)', fitting), json));
}

/** A cast of text to json, which refuses what only DuckDB takes for JSON. */
export async function textAsJson(value: Expr): Promise<Expr> {
  const message = "'invalid input syntax for type json'";
  return cast(await sql(unless(isLaxJson('$1'), 'invalid_text_representation', message, '$1'), value), 'JSON');
}

/** The text in a jsonb value. */
export function documentOf(value: Expr): Expr {
  return origins.get(value) ?? cast(form('FIELD', value, text(JSONB_FIELD)), 'VARCHAR');
}

/** The JSON in a jsonb value. */
export function unwrapped(value: Expr): Expr {
  return cast(origins.get(value) ?? form('FIELD', value, text(JSONB_FIELD)), 'JSON');
}

function plainNumber(token: string): string {
  const [, sign, whole = '', fraction = '', exponent = '0'] = /^(-?)(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(token) ?? [];
  if (Math.abs(Number(exponent)) >= 10 ** EXPONENT_DIGITS) throw new SqlError('program_limit_exceeded', EXCESS);
  const scale = fraction.length - Number(exponent);
  const value = BigInt(whole + fraction) * 10n ** BigInt(Math.max(-scale, 0));
  const digits = String(value).padStart(scale + 1, '0');
  return (value === 0n ? '' : sign) + (scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
}

function plainString(token: string): string {
  const value: string = JSON.parse(token);
  if (value.includes('\0')) throw new SqlError('program_limit_exceeded', EXCESS);
  return JSON.stringify(value);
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

/** Lays out a jsonb constant in JavaScript. Doing it in SQL would take DuckDB seconds to bind for a thousand rows. */
export function jsonbLiteral(literal: string, at?: number): Expr {
  checkJson(literal, at);
  const tokens = (literal.match(TOKEN) ?? []).filter((token) => token !== ',' && token !== ':');
  let index = 0;
  const value = (depth: number): string => {
    if (depth > MAX_DEPTH) throw new SqlError('statement_too_complex', 'the JSON value nests too deeply', { at });
    const token = tokens[index++] ?? '';
    if (token.startsWith('"')) return plainString(token);
    if (token !== '[' && token !== '{') return /^[-\d]/.test(token) ? plainNumber(token) : token;
    const items: string[] = [];
    while (tokens[index] !== ']' && tokens[index] !== '}') items.push(value(depth + 1));
    index++;
    if (token === '[') return `[${items.join(', ')}]`;
    const entries = new Map(items.flatMap((key, i) => (i % 2 ? [] : [[JSON.parse(key) as string, items[i + 1]]])));
    const keys = [...entries.keys()].sort(byLengthThenBytes);
    return `{${keys.map((key) => `${JSON.stringify(key)}: ${entries.get(key)}`).join(', ')}}`;
  };
  const document = text(value(0));
  const jsonb = cast({ ...call('struct_pack', cast(document, 'JSON')), argNames: [JSONB_FIELD] }, JSONB);
  origins.set(jsonb, cast(document, 'VARCHAR'));
  return jsonb;
}
