/** Bit strings. DuckDB's have any length but zero, so `bit(n)` is made by cutting or filling the digits. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import { ifItFits, SMALL_BYTES } from '../../../parser/printing/size-guards.ts';
import { binaryDigits } from '../../../parser/queries/bit-strings.ts';
import { isInteger } from '../../../parser/syntax/types.ts';
import { cast, text } from '../../../parser/tree/build.ts';
import type { Cast, Expr } from '../../../parser/tree/query.ts';
import { given, sql, unless } from '../../expressions/template.ts';

/** Template text for the bit string with these digits. DuckDB would read none as one zero. */
export function bitsOf(digits: string): string {
  const message = "'an empty bit string is not supported'";
  return given('digits', digits, unless("digits = ''", 'feature_not_supported', message, 'CAST(digits AS BIT)'));
}

/** Text holds binary digits, perhaps after a `b`, or hexadecimal ones after an `x`. */
const DIGITS_OF_TEXT = `CASE WHEN regexp_full_match($1, '(?i)b?[01]*|x') THEN ltrim($1, 'bBxX')
  ELSE CAST(CAST(regexp_replace($1, '^X', 'x') AS BIT) AS VARCHAR) END`;

export function isBitString(type: string | undefined): boolean {
  return /^BIT(\(\d+\))?$/.test(type ?? '');
}

/** The n of `bit(n)`. */
function lengthOf(type: string): number | undefined {
  return type === 'BIT' ? undefined : Number(type.slice('BIT('.length, -1));
}

/** Casts a string literal to bits. An explicit cast truncates or pads the digits, and an assignment does neither. */
export function bitLiteral({ type, column, at }: Cast, literal: string): Expr {
  const digits = binaryDigits(literal, at);
  const length = lengthOf(type) ?? digits.length;
  if (length === 0) throw unsupported('an empty bit string', { at });
  if (length !== digits.length && column)
    throw new SqlError(
      'string_data_length_mismatch',
      `bit string length ${digits.length} does not match type bit(${length})`,
    );
  return cast(text(digits.padEnd(length, '0').slice(0, length)), 'BIT');
}

/** Casts a value to a bit string. If the length differs, an integer keeps its last bits and a string its first. */
export async function toBits({ operand, type, column }: Cast, from: string | undefined): Promise<Expr> {
  const length = lengthOf(type);
  const digits = from === 'VARCHAR' ? DIGITS_OF_TEXT : 'CAST(CAST($1 AS BIT) AS VARCHAR)';
  if (length === undefined) return from === 'VARCHAR' ? sql(bitsOf(digits), operand) : cast(operand, type);
  // The digits are spelled out as text, in up to three steps.
  const count = length > SMALL_BYTES ? ifItFits(String(length), { most: String(3 * length) }, ['$1']) : length;
  if (isInteger(from ?? ''))
    return sql(
      `CAST(right(repeat(CASE WHEN $1 < 0 THEN '1' ELSE '0' END, ${count}) || ${digits}, ${length}) AS BIT)`,
      operand,
    );
  const fitted = `CAST(rpad(${digits}, ${count}, '0') AS BIT)`;
  const message = `'bit string length ' || length(${digits}) || ' does not match type bit(${length})'`;
  return sql(
    column ? unless(`length(${digits}) <> ${length}`, 'string_data_length_mismatch', message, fitted) : fitted,
    operand,
  );
}

/** The digits are the number's last bits, so only a string as wide as the type can be negative. */
export function bitsAsInteger(bits: Expr, type: 'INTEGER' | 'BIGINT'): Promise<Expr> {
  const width = type === 'INTEGER' ? 32 : 64;
  const unsigned = "CAST(CAST('0b' || digits AS UBIGINT) AS HUGEINT)";
  const signed = `${unsigned} - CASE WHEN ${unsigned} >= ${2n ** BigInt(width - 1)} THEN ${2n ** BigInt(width)} ELSE 0 END`;
  const fitting = unless(`length(digits) > ${width}`, 'numeric_value_out_of_range', "'integer out of range'", signed);
  return sql(`CAST(${given('digits', 'CAST($1 AS VARCHAR)', fitting)} AS ${type})`, bits);
}

/** A negative count shifts the other way. */
export function shiftedBits(name: string, bits: Expr, count: Expr): Promise<Expr> {
  const opposite = name === '<<' ? '>>' : '<<';
  const back = 'CAST(least(-CAST($2 AS BIGINT), length($1)) AS INTEGER)';
  return sql(`CASE WHEN $2 < 0 THEN $1 ${opposite} ${back} ELSE $1 ${name} $2 END`, bits, cast(count, 'INTEGER'));
}
