/** Numbers from input text. */
import { quoteText } from '../../parser/quote.ts';
import { FREE_DECIMAL, isExact, isInteger } from '../../parser/types.ts';
import type { Convention } from '../../storage/objects.ts';
import { groupedDigits, SPACES } from './convention-signs.ts';
import { looksLike, when } from './text-sql.ts';

/** How one column writes its numbers, by an option or by its convention. */
export interface NumberRule extends Pick<Convention, 'decimalMark' | 'groupsDigits'> {
  /** SQL: whether a number must be rejected, as it could be read two ways. */
  readonly isDoubted?: string;
}

export function isNumeric(type: string): boolean {
  return isExact(type) || type === 'DOUBLE' || type === 'FLOAT';
}

export function scaleOf(type: string): number {
  return isExact(type) ? Number(/,(\d+)\)$/.exec(type)?.[1] ?? 0) : Infinity;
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

function exponent(text: string): string {
  return `coalesce(TRY_CAST(regexp_extract(${text}, '[eE]([+-]?\\d{1,9})', 1) AS BIGINT), 0)`;
}

/** How many decimals a number needs. */
export function decimals(text: string): string {
  return `strlen(rtrim(regexp_extract(${text}, '\\.(\\d*)', 1), '0')) - ${exponent(text)}`;
}

export function wholeDigits(text: string): string {
  return `strlen(regexp_extract(${text}, '^-?0*(\\d*)', 1)) + ${exponent(text)}`;
}

/** Whether a float prints with the digits that it was read from. Any short number does, short of the tiniest. */
export function keepsDigits(text: string, type: 'DOUBLE' | 'FLOAT'): string {
  const digits = (number: string): string => `trim(regexp_replace(${number}, '[eE].*|\\D', '', 'g'), '0')`;
  return `CASE WHEN strlen(${text}) <= ${type === 'DOUBLE' ? 15 : 6} AND ${text} NOT LIKE '_%-%' THEN true
    ELSE ${digits(text)} = ${digits(`CAST(TRY_CAST(${text} AS ${type}) AS VARCHAR)`)} END`;
}

/** Digits after a plus sign or a leading zero are a code, such as a telephone number or a postal code. */
export function isCode(text: string): string {
  return `regexp_matches(${text}, '^\\s*(?:\\+|-?0\\d)|\\d_\\d')`;
}

/** `text` is in the standard form. */
export function number(text: string, type: string, isInferred: boolean): string {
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
  } else if (isInferred || type === FREE_DECIMAL) {
    // Only a scale that the user declared asks for rounding.
    const scale = scaleOf(type);
    tests.push(
      `CASE WHEN regexp_matches(${text}, '\\.\\d{${scale + 1}}|[eE]-') THEN ${decimals(text)} <= ${scale} ELSE true END`,
    );
  }
  return tests.length > 0 ? when(tests.join(' AND '), plain) : plain;
}
