/**
 * to_char of a number. Where the signs, spaces and commas go depends only on the sign and on how many whole digits there
 * are. So each such layout is worked out here, with a placeholder for each digit, and a row picks one and fills it.
 */

import { unsupported } from '../../../parser/error.ts';
import { wideDecimal } from '../../../parser/syntax/types.ts';
import { form, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { given, sql, unless } from '../../expressions/template.ts';
import { FLOAT_DIGITS } from '../casts/number-casts.ts';
import { isDigit, type NumberPattern, type NumberPatternPiece } from './number-patterns.ts';
import { ordinalSuffix } from './time-pieces.ts';

/** Private-use characters that stand for digits. The first two stand for an ordinal's suffix. */
const PLACEHOLDERS = Array.from({ length: 128 }, (_, i) => String.fromCharCode(0xf800 + i));
const ROMAN_PLACES = ['I V X', 'X L C', 'C D M'];

function placeholders(from: number, count: number): string {
  return PLACEHOLDERS.slice(2 + from, 2 + from + count).join('');
}

/** `whole` and `fraction` are placeholders, zeros, or the # of an overflow. A float may have too short a fraction. */
function layout(pattern: NumberPattern, whole: string, fraction: string, isNegative: boolean): string {
  const { pieces, has } = pattern;
  const blank = has('FM') ? '' : ' ';
  const places = pieces.filter((piece) => isDigit(piece) || piece.symbol === '.');
  const firstZero = places.slice(0, pattern.whole).findIndex(({ symbol }) => symbol === '0');
  const padding = pattern.whole - whole.length;
  const lastZero = places.findLastIndex(({ symbol }) => symbol === '0');
  // A zero before the point is left out, unless FM would leave nothing else.
  const isBare = whole === '0' && fraction !== '' && firstZero < 0;
  const staysBare = isBare && !(has('FM') && /^0+$/.test(fraction) && lastZero < 0);
  const signedAt = firstZero >= 0 ? Math.min(firstZero, padding) : padding + Number(staysBare);
  const signIndex = pieces.findIndex(({ symbol }) => symbol === 'S');
  const isSignLast =
    has('S') && !pieces.slice(signIndex).some((piece) => places.slice(0, pattern.whole).includes(piece));
  const sign = isNegative ? '-' : '+';
  const plain = isNegative ? '-' : blank;
  const [opening, closing] = has('S')
    ? [isSignLast ? '' : sign, isSignLast ? sign : '']
    : has('PR')
      ? [isNegative ? '<' : blank, isNegative ? '>' : blank]
      : [has('MI', 'SG') ? '' : plain, ''];
  const number = [...`${whole}${fraction || /^#*$/.test(whole) ? '.' : ''}${fraction}`];
  let [shown, place, hasDigit] = ['', 0, false];
  const other = ({ symbol, written }: NumberPatternPiece): string => {
    const isOrdinal = !isNegative && !has('.') && !whole.includes('#');
    const texts: Readonly<Record<string, string>> = {
      ',': hasDigit ? ',' : blank,
      L: ' ',
      MI: plain,
      PL: isNegative ? blank : '+',
      SG: sign,
      TH: isOrdinal ? PLACEHOLDERS.slice(0, 2).join('') : '',
    };
    return symbol ? (texts[symbol] ?? '') : written;
  };
  for (const piece of pieces) {
    if (!places.includes(piece)) {
      shown += other(piece);
      continue;
    }
    const character = place < padding ? (firstZero >= 0 && place >= firstZero ? '0' : '') : number[place - padding];
    // Postgres's text ends where the number does, even if the pattern goes on.
    if (character === undefined) return shown;
    const isDropped = has('FM') && character === '0' && place > Math.max(pattern.whole, lastZero);
    const isBlank = character === '' || (staysBare && place === padding);
    hasDigit = !isBlank && !isDropped && character !== '.' && !(isBare && place === padding);
    shown += (place === signedAt ? opening : '') + (isDropped ? '' : isBlank ? blank : character);
    if (++place === places.length) shown += closing;
  }
  return shown;
}

/** Template text for the value's digits, rounded. Postgres shows no more digits of a float than it can trust. */
function numeralOf(type: string, { decimals, shift }: NumberPattern): string {
  const trusted = FLOAT_DIGITS[type];
  const isNative = trusted || type === 'INTEGER' || type === 'BIGINT';
  const shifted = isNative
    ? `$1 * CAST(1e${shift} AS ${type})`
    : `CAST($1 AS ${wideDecimal(shift)}) * 1${'0'.repeat(shift)}`;
  const value = shift > 0 ? shifted : '$1';
  if (!trusted) return `CAST(round(${value}, ${decimals}) AS VARCHAR)`;
  const kept = `greatest(least(${decimals}, ${trusted} - length(printf('%.0f', abs(${value})))), 0)`;
  const message = "'to_char of an infinite number or of NaN is not supported'";
  return unless('NOT isfinite($1)', 'feature_not_supported', message, `printf('%.' || ${kept} || 'f', ${value})`);
}

function positional(value: Expr, type: string, pattern: NumberPattern): Promise<Expr> {
  const { pieces, whole, decimals, has } = pattern;
  const afterPoint = has('.') ? pieces.slice(pieces.findIndex(({ symbol }) => symbol === '.')) : [];
  if (has('FM') && afterPoint.some(({ symbol }) => symbol === ','))
    throw unsupported('FM with a comma after the point');
  if (pieces.some(({ written }) => PLACEHOLDERS.includes(written)))
    throw unsupported('this character in a number pattern');
  const kept = (digits: number): number => Math.max(0, Math.min(decimals, (FLOAT_DIGITS[type] ?? Infinity) - digits));
  const overflow = ['#'.repeat(whole), '#'.repeat(decimals)] as const;
  const numbers = [
    whole > 0 ? (['0', '0'.repeat(kept(1))] as const) : overflow,
    whole > 0 ? (['0', placeholders(0, kept(1))] as const) : overflow,
    ...Array.from({ length: whole }, (_, i) => [placeholders(0, i + 1), placeholders(i + 1, kept(i + 1))] as const),
    overflow,
  ];
  const layouts = numbers.flatMap(([digits, fraction]) =>
    [false, true].map((isNegative) => text(layout(pattern, digits, fraction, isNegative))),
  );
  const digits = "ltrim(split_part(numeral, '.', 1), '-0')";
  const least = has('FM') ? afterPoint.filter(isDigit).findLastIndex(({ symbol }) => symbol === '0') + 1 : decimals;
  const fraction = "rtrim(split_part(numeral, '.', 2), '0')";
  const index = `CASE WHEN ${digits} = '' THEN CAST(${fraction} <> '' AS INTEGER) ELSE least(length(${digits}), ${whole + 1}) + 1 END`;
  const ordinal = pieces.find(({ symbol }) => symbol === 'TH');
  const suffix = ordinal ? ordinalSuffix(`'0' || ${digits}`, ordinal.written) : "'  '";
  // translate drops the placeholders that are left over, as FM drops trailing zeros.
  const filling = `${suffix} || ${digits} || rpad(${fraction}, CAST(greatest(length(${fraction}), ${least}) AS INTEGER), '0')`;
  const filled = `translate($2[${index} * 2 + CAST(starts_with(numeral, '-') AS INTEGER) + 1], $3, ${filling})`;
  const message = "'to_char of a float with more digits than it can hold, in this pattern, is not supported'";
  const isTooLong = `length(${digits}) + ${decimals} > ${FLOAT_DIGITS[type]} AND (${has('S', 'PR')} OR length(${digits}) > ${whole})`;
  const checked =
    type in FLOAT_DIGITS && decimals > 0 ? unless(isTooLong, 'feature_not_supported', message, filled) : filled;
  const template = given('numeral', numeralOf(type, pattern), checked);
  return sql(template, value, form('ARRAY', ...layouts), text(PLACEHOLDERS.slice(0, 2 + whole + decimals).join('')));
}

function roman(value: Expr, { pieces, has }: NumberPattern): Promise<Expr> {
  const [piece, ...others] = pieces.filter(({ symbol }) => symbol !== 'FM');
  if (others.length > 0) throw unsupported('RN with anything but FM');
  const places = ROMAN_PLACES.map((letters, i) => {
    const [one = '', five = '', ten = ''] = letters.split(' ');
    const digits = ['', 'a', 'aa', 'aaa', 'ab', 'b', 'ba', 'baa', 'baaa', 'ac'].map((digit) =>
      digit.replace(/./g, (letter) => ({ a: one, b: five })[letter] ?? ten),
    );
    return `['${digits.join("', '")}'][amount // ${10 ** i} % 10 + 1]`;
  });
  const numeral = `CASE WHEN amount BETWEEN 1 AND 3999 THEN repeat('M', amount // 1000) || ${places.toReversed().join(' || ')}
    WHEN amount IS NOT NULL THEN repeat('#', 15) END`;
  const cased = piece?.written === 'rn' ? `lower(${numeral})` : numeral;
  return sql(given('amount', 'CAST($1 AS INTEGER)', has('FM') ? cased : `lpad(${cased}, 15, ' ')`), value);
}

/** The EEEE format. An exact number is rounded from its decimal digits, not through a double. */
function scientific(value: Expr, type: string, { whole, decimals }: NumberPattern): Promise<Expr> {
  if (type in FLOAT_DIGITS || type === 'INTEGER' || type === 'SMALLINT')
    return sql(
      `CASE WHEN isfinite(CAST($1 AS DOUBLE)) THEN regexp_replace(printf('%+.${decimals}e', CAST($1 AS DOUBLE)), '^\\+', ' ')
        WHEN $1 IS NOT NULL THEN ' ${'#'.repeat(whole)}.${'#'.repeat(decimals + 4)}' END`,
      value,
    );
  const digits = "ltrim(replace(numeral, '.', ''), '-0')";
  const exponent = `CASE WHEN ${digits} = '' THEN 0 ELSE length(${digits}) - length(split_part(numeral, '.', 2)) - 1 END`;
  const significand = `CAST('0' || left(${digits}, 1) || '.' || substr(${digits}, 2) AS DECIMAL(38,${decimals}))`;
  const shown = `CASE WHEN starts_with(numeral, '-') THEN '-' ELSE ' ' END || CAST(${significand} AS VARCHAR) || printf('e%+03d', ${exponent})`;
  return sql(given('numeral', 'CAST($1 AS VARCHAR)', shown), value);
}

export function formattedNumber(value: Expr, type: string, pattern: NumberPattern): Promise<Expr> {
  if (pattern.has('RN')) return roman(value, pattern);
  return (pattern.has('EEEE') ? scientific : positional)(value, type, pattern);
}
