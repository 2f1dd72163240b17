/** Numbers from input text. */

import { quoteText } from '../../parser/quote.ts';
import { digitsOf, isExact, isFloat, isInteger } from '../../parser/syntax/types.ts';
import type { Rounding } from '../../parser/tree/query.ts';
import type { Convention } from '../../storage/catalog/objects.ts';
import { hasDecimalsPast } from '../expressions/numeral-sql.ts';
import { roundingOf } from '../writes/columns.ts';
import { groupedDigits, SPACES } from './notations.ts';
import { looksLike, when } from './text-sql.ts';

/** How one column writes its numbers, by an option or by its convention. */
export interface NumberRule extends Pick<Convention, 'decimalMark' | 'groupsDigits'> {
  /** SQL for whether a number is ambiguous, and so must be rejected. */
  readonly isDoubted?: string;
}

/** What a number's column says about it, beyond its type. */
interface NumberColumn {
  readonly isInferred: boolean;
  readonly rounds?: Rounding;
}

/** `type` is that of the column, or of a part of it. */
export function roundsInput(type: string, { isInferred, rounds }: NumberColumn): boolean {
  return roundingOf({ type, inferred: isInferred, rounds }) === 'all';
}

export function isNumeric(type: string): boolean {
  return isExact(type) || isFloat(type);
}

export function scaleOf(type: string): number {
  return digitsOf(type)?.scale ?? Infinity;
}

/** A number respelled in the standard way. One that the rule excludes becomes NULL. */
export function standardNumber(text: string, { decimalMark: mark = '.', groupsDigits, isDoubted }: NumberRule): string {
  const other = !groupsDigits ? '' : mark === '.' ? ',' : '.';
  const ungrouped = `replace(regexp_replace(${text}, ${quoteText(`[${other}${SPACES}]`)}, '', 'g'), ',', '.')`;
  const isGrouped = looksLike(text, `${groupedDigits(other)}(?:[${mark}]\\d*)?`);
  const cases = [
    ...(isDoubted ? [`WHEN ${isDoubted} THEN NULL`] : []),
    ...(mark === ',' || groupsDigits ? [`WHEN ${isGrouped} THEN ${ungrouped}`] : []),
  ];
  const rest = mark === '.' ? text : when(`NOT contains(${text}, '.')`, `replace(${text}, ',', '.')`);
  return cases.length > 0 ? `CASE ${cases.join(' ')} ELSE ${rest} END` : rest;
}

/** Whether a float prints with the digits that it was read from. Short numbers do, bar negative exponents. */
export function keepsDigits(text: string, type: 'DOUBLE' | 'FLOAT'): string {
  const digits = (number: string): string => `trim(regexp_replace(${number}, '[eE].*|\\D', '', 'g'), '0')`;
  return `CASE WHEN strlen(${text}) <= ${type === 'DOUBLE' ? 15 : 6} AND ${text} NOT LIKE '_%-%' THEN true
    ELSE ${digits(text)} = ${digits(`CAST(TRY_CAST(${text} AS ${type}) AS VARCHAR)`)} END`;
}

/** Digits after a plus sign or a leading zero are a code, such as a telephone number or a postal code. */
export function isCode(text: string): string {
  return `regexp_matches(${text}, '^\\s*(?:\\+|-?0\\d)|\\d_\\d')`;
}

/** Converts a text in the standard notation to `type`, or to NULL if that would alter its value. */
export function number(text: string, type: string, column: NumberColumn): string {
  const { isInferred } = column;
  const plain = `TRY_CAST(${text} AS ${type})`;
  const tests = isInferred ? [`NOT ${isCode(text)}`] : [];
  // A long number that ends in .0 has been through a double, and may have lost digits.
  if (isInteger(type)) tests.push(looksLike(text, '[+-]?(?:\\d+(?:\\.00+)?|\\d{1,15}\\.0?)'));
  else if (type === 'DOUBLE' || type === 'FLOAT') {
    const isZero = `NOT regexp_matches(${text}, '^[^eE]*[1-9]')`;
    tests.push(
      `CASE WHEN ${plain} = 0 THEN ${isZero} ELSE isfinite(${plain}) OR ${looksLike(text, '(?i)[+-]?(?:inf|infinity|nan)')} END`,
    );
    if (isInferred) tests.push(keepsDigits(text, type));
  } else if (!roundsInput(type, column)) {
    tests.push(`NOT ${hasDecimalsPast(text, scaleOf(type))}`);
  }
  return tests.length > 0 ? when(tests.join(' AND '), plain) : plain;
}
