/** Constants and casts. */

import { displayType, isExact, isFloat } from '../../parser/syntax/types.ts';
import { call, cast, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { printNumeral } from '../expressions/numerals.ts';
import {
  checkUtc,
  filled,
  inCommonYears,
  isNarrowInteger,
  isStamp,
  type Operands,
  precisionOf,
  refused,
  scaleOf,
  unless,
} from './typed.ts';

/** Decimals of this many digits are whole numbers that a double holds exactly. */
const EXACT_DIGITS = 15;
/** The highest power of ten that a double holds exactly. */
const EXACT_POWER = 22;

/** A constant for Trino. `value` is DuckDB's text: in UTC for a time, and in hex for bytes. */
export async function literal(value: string, type: string): Promise<Expr> {
  if (type === 'VARCHAR' || type === 'JSON') return cast(text(value), 'VARCHAR');
  if (type === 'BLOB') return filled('from_hex($1)', text(value));
  if ((type === 'DATE' || isStamp(type)) && !/^\d{4}-[\d :.-]+$/.test(value)) throw refused(`the time ${value}`);
  if (type === 'TIME' && value.startsWith('24')) throw refused(`the time ${value}`);
  const spelled = isFloat(type) ? value.replace(/-?nan/, 'NaN').replace('inf', 'Infinity') : value;
  return cast(text(type === 'TIMESTAMPTZ' ? `${value} UTC` : spelled), type);
}

/** DuckDB gives the nearest double. Trino divides two doubles, which is the same only while both are exact. */
function decimalToDouble(value: Expr, from: string): Promise<Expr> | Expr {
  const [precision, scale] = [precisionOf(from), scaleOf(from)];
  if (scale === 0 && precision > 18) return wideToDouble(value);
  if (precision <= EXACT_DIGITS || scale === 0) return cast(value, 'DOUBLE');
  const nearest = cast(cast(value, 'VARCHAR'), 'DOUBLE');
  if (scale > EXACT_POWER) return nearest;
  const limit = cast(text(printNumeral({ units: 2n ** 53n, scale })), `DECIMAL(${Math.max(16, scale)},${scale})`);
  return filled('CASE WHEN abs($1) <= $2 THEN CAST($1 AS DOUBLE) ELSE $3 END', value, limit, nearest);
}

/** Imitates DuckDB, which converts the two halves of a 128-bit integer separately. That decides the last bit. */
async function wideToDouble(value: Expr): Promise<Expr> {
  const half = cast(text(String(2n ** 64n)), 'DECIMAL(20,0)');
  return filled(
    `CASE WHEN abs($1) <= ${2 ** 53} THEN CAST($1 AS DOUBLE) WHEN $1 BETWEEN -$2 AND 0 THEN -CAST(-$1 - 1 AS DOUBLE) - 1
      ELSE CAST($3 AS DOUBLE) + CAST($1 - $3 AS DOUBLE) END`,
    value,
    half,
    await filled('($1 % $2 + $2) % $2', value, half),
  );
}

export async function converted(value: Expr, from: string, to: string, zone: Pick<Operands, 'isUtc'>): Promise<Expr> {
  if (from === to) return value;
  const what = `a cast from ${displayType(from)} to ${displayType(to)}`;
  if ((from.startsWith('DECIMAL') || from === 'HUGEINT') && to === 'DOUBLE') return decimalToDouble(value, from);
  if (isStamp(from) && to === 'TIME') {
    checkUtc(zone, from, what);
    // Trino's own cast is a second short before 1970.
    return filled(String.raw`CAST(regexp_extract(CAST($1 AS VARCHAR), '\d\d:\S+') AS TIME)`, value);
  }
  if (from === 'DOUBLE' && to === 'FLOAT')
    return unless(
      'is_infinite(CAST($1 AS REAL)) AND is_finite($1)',
      `${what} of such a number`,
      cast(value, to),
      value,
    );
  // Trino reads the digits of every script, and neither spaces nor fractions.
  if (from === 'VARCHAR' && isNarrowInteger(to))
    return unless(
      "NOT regexp_like($1, '\\A *[+-]?[0-9]+ *\\z')",
      `${what} of such a text`,
      cast(call('trim', value), to),
      value,
    );
  if (from === 'DATE' && to === 'VARCHAR') return inCommonYears(cast(value, to), value, what);
  if (from === 'TIMESTAMP' && to === 'VARCHAR')
    return inCommonYears(await filled("rtrim(rtrim(CAST($1 AS VARCHAR), '0'), '.')", value), value, what);
  const isTime = (type: string): boolean => type === 'DATE' || isStamp(type);
  if (isTime(from) && isTime(to)) for (const type of [from, to]) checkUtc(zone, type, what);
  const isAlike =
    (isExact(from) && (isExact(to) || to === 'VARCHAR')) ||
    ((isNarrowInteger(from) || isFloat(from)) && isFloat(to)) ||
    (from === 'BOOLEAN' && (isNarrowInteger(to) || to === 'VARCHAR')) ||
    (isNarrowInteger(from) && to === 'BOOLEAN') ||
    (['UUID', 'JSON'].includes(from) && to === 'VARCHAR') ||
    (isTime(from) && isTime(to));
  if (!isAlike) throw refused(what);
  // DuckDB prints no zero before the point of a decimal whose type has no whole digits.
  if (to === 'VARCHAR' && from.startsWith('DECIMAL') && precisionOf(from) === scaleOf(from)) throw refused(what);
  return cast(value, to);
}
