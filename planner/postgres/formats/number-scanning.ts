/** to_number. Each piece of the pattern consumes some text, and the digits that 9s and 0s consume form the number. */

import { unsupported } from '../../../parser/error.ts';
import { text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { given, sql, unless } from '../../expressions/template.ts';
import { isDigit, type NumberPattern, type NumberPatternPiece } from './number-patterns.ts';

const NO_DATA = String.raw`[^\d.,+-]`;

/** The regular expression for one piece. It has a group if what it matches affects the value. */
function shapeOf(piece: NumberPatternPiece, { has }: NumberPattern): string {
  // A place skips a space and a sign. With S, a digit also takes the sign that follows it.
  if (isDigit(piece) || piece.symbol === '.')
    return `( ?${isDigit(piece) ? `[-+${has('PR') ? '<' : ''}]?` : ''}(?:${has('S') ? String.raw`[\d.][-+]|` : ''}.)?)`;
  const shapes: Readonly<Record<string, string>> = {
    ',': has('FM') ? '' : ',?',
    L: `${NO_DATA}?`,
    TH: has('.') ? '' : `${NO_DATA}{0,2}`,
    MI: `(?:(-)|${NO_DATA})?`,
    PL: String.raw`(?:(\+)|${NO_DATA})?`,
    SG: `(?:([-+])|${NO_DATA})?`,
  };
  return piece.symbol ? (shapes[piece.symbol] ?? '') : '.?';
}

/** Reads a value by a number pattern, and gives the number as text. */
export function scannedNumber(value: Expr, pattern: NumberPattern): Promise<Expr> {
  const { pieces, whole, decimals, shift, has } = pattern;
  if (has('RN', 'EEEE')) throw unsupported('reading a number with RN or EEEE');
  if (pieces.length === 0) return sql('CASE WHEN $1 IS NULL THEN CAST(NULL AS VARCHAR) END', value);
  const shapes = pieces.map((piece) => shapeOf(piece, pattern));
  const names = ['none', ...shapes.filter((shape) => /\((?!\?)/.test(shape)).map((_, i) => `f${i}`)];
  const groups = `regexp_extract($1, $2, ['${names.join("', '")}'])`;
  const taken = given('found', groups, names.map((name) => `struct_extract(found, '${name}')`).join(' || '));
  const kept = `regexp_replace(taken, '[^0-9${has('.') ? '.' : ''}]', '', 'g')`;
  const digits = String.raw`regexp_extract(${kept}, '^\d*(?:\.\d{0,${decimals}})?')`;
  // S counts only before the number, or straight after a digit that was kept.
  const afterDigit = has('.') ? String.raw`|^[^+.]*(?:\d|\.\d{0,${decimals}})-` : String.raw`|^[^+]*\d-`;
  const leading = String.raw`^[^\d+]*[-${has('PR') ? '<' : ''}]`;
  const minus = has('MI', 'PL', 'SG') ? '^[^+]*-' : leading + (has('S') ? afterDigit : '');
  const number = `CASE WHEN regexp_matches(taken, '${minus}') THEN '-' ELSE '' END || ${digits}${shift > 0 ? ` || 'e-${shift}'` : ''}`;
  const fits = unless(
    `length(ltrim(split_part(${digits}, '.', 1), '0')) > ${whole}`,
    'numeric_value_out_of_range',
    "'numeric field overflow'",
    number,
  );
  // Postgres would count a sign or a second point among the digits as a place, and here it would not.
  const fault = String.raw`NOT regexp_matches(${digits}, '\d') OR regexp_matches(taken, '[\d.+-].*[+-].*\d|[\d.][+-].*\d|\..*\..*\d')`;
  const message = `'invalid input syntax for type numeric: "' || $1 || '"'`;
  return sql(
    given('taken', taken, unless(fault, 'invalid_text_representation', message, fits)),
    value,
    text(`(?s)^()${shapes.join('')}`),
  );
}
