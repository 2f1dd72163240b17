/** Bit strings. DuckDB's have any length but zero, so `bit(n)` is made by cutting or filling the digits. */
import { cast } from '../../parser/build.ts';
import type { Expr } from '../../parser/query.ts';
import { isInteger } from '../../parser/types.ts';
import { given, sql, unless } from './template.ts';

/** Template text for the bit string with these digits. DuckDB would read none as one zero. */
export function bitsOf(digits: string): string {
  const message = "'an empty bit string is not supported'";
  return given('digits', digits, unless("digits = ''", 'feature_not_supported', message, 'CAST(digits AS BIT)'));
}

/** Text holds binary digits, perhaps after a `b`, or hexadecimal ones after an `x`. */
const DIGITS_OF_TEXT = `CASE WHEN regexp_full_match($1, '(?i)b?[01]*|x') THEN ltrim($1, 'bBxX')
  ELSE CAST(CAST(regexp_replace($1, '^X', 'x') AS BIT) AS VARCHAR) END`;

/** A cast to `bit(length)`, or to `bit varying`. A number keeps its last bits, and a string its first. */
export function toBits(value: Expr, from: string | undefined, length?: number): Promise<Expr> | Expr {
  const isText = from === 'VARCHAR';
  if (length === undefined) return isText ? sql(bitsOf(DIGITS_OF_TEXT), value) : cast(value, 'BIT');
  const digits = isInteger(from ?? '')
    ? `right(repeat(CASE WHEN $1 < 0 THEN '1' ELSE '0' END, ${length}) || CAST(CAST($1 AS BIT) AS VARCHAR), ${length})`
    : `rpad(${isText ? DIGITS_OF_TEXT : 'CAST(CAST($1 AS BIT) AS VARCHAR)'}, ${length}, '0')`;
  return sql(`CAST(${digits} AS BIT)`, value);
}
