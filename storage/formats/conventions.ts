/** How a file writes numbers and dates, where its own values leave no doubt. Otherwise nothing is assumed. */
import type { Format } from '../objects.ts';

export type Conventions = Pick<Format, 'decimalMark' | 'doubtsPoints' | 'evidentDates'>;

/** Text without any of these has only standard numbers and dates. */
export function mayBeLocal(text: string, separator: string): boolean {
  const hasComma = separator.startsWith(',') ? text.includes('"') && /"[^"\n]*\d,\d/.test(text) : /,\d/.test(text);
  return hasComma || /\/\d\d?\/\d{4}|\.\d{1,3}\.\d{3}|-(?:\d\d?|[a-zA-Z]{3,9})-\d{4}|[ '\u00a0\u202f]\d{3}/.test(text);
}

/** Whether a number makes sense with this decimal mark. */
function reads(number: string, mark: '.' | ','): boolean {
  const [whole = '', ...fraction] = number.split(mark);
  const grouped = mark === '.' ? /^[1-9]\d{0,2}([,'\s]\d{3})+$/ : /^[1-9]\d{0,2}([.'\s]\d{3})+$/;
  return (/^\d*$/.test(whole) || grouped.test(whole)) && /^\d*$/.test(fraction.join(mark));
}

function numberConventions(cells: readonly string[]): Conventions {
  const numbers = cells.map((cell) => cell.trim().replace(/^[+-]/, '')).filter((cell) => /^[\d.,'\s]+$/.test(cell));
  const only = (mark: '.' | ','): string[] =>
    numbers.filter((number) => reads(number, mark) && !reads(number, mark === '.' ? ',' : '.'));
  const [points, commas] = [only('.'), only(',')];
  const unclear = numbers.filter((number) => /^[1-9]\d{0,2}[.,]\d{3}$/.test(number));
  if (commas.length === 0) {
    // With only spaces or apostrophes between the digits, both marks give the same numbers.
    const isGrouped = numbers.some((number) => /\d[,'\s]\d|\.\d+\./.test(number));
    return { decimalMark: isGrouped && (points.length > 0 || unclear.length === 0) ? '.' : undefined };
  }
  if (points.length > 0) return {};
  // A stray 3,5 must not turn 1.250 into a thousand and more.
  const isShown = commas.some((number) => number.includes('.')) || commas.length > Math.max(1, unclear.length);
  return { decimalMark: ',', doubtsPoints: isShown ? undefined : true };
}

const TIMES = ['', ' %H:%M', ' %H:%M:%S', ' %H:%M:%S.%f', ' %I:%M %p', ' %I:%M:%S %p'];
const NAMED_MONTHS: readonly (readonly [RegExp, (month: string) => string])[] = [
  [/^\d\d? [a-z]{3,9} \d{4}/i, (month) => `%d ${month} %Y`],
  [/^\d\d?-[a-z]{3,9}-\d{4}/i, (month) => `%d-${month}-%Y`],
  [/^[a-z]{3,9} \d\d?, \d{4}/i, (month) => `${month} %d, %Y`],
];

function datePatterns(cells: readonly string[]): string[] {
  const texts = cells.map((cell) => cell.trim());
  const parts = texts.map((text) => /^(\d\d?)([./-])(\d\d?)\2\d{4}/.exec(text));
  const isDate = (a: number, b: number): boolean => Math.min(a, b) <= 12 && Math.max(a, b) <= 31;
  const numeric = ['.', '/', '-'].flatMap((mark) => {
    const dates = parts.filter((part) => part?.[2] === mark && isDate(Number(part[1]), Number(part[3])));
    const monthFirst = dates.some((part) => Number(part?.[3]) > 12);
    // Where dates are written with dots, the day comes first.
    const dayFirst = dates.some((part) => Number(part?.[1]) > 12 || (mark === '.' && !monthFirst));
    return dayFirst === monthFirst ? [] : [[...(dayFirst ? ['%d', '%m'] : ['%m', '%d']), '%Y'].join(mark)];
  });
  const named = NAMED_MONTHS.flatMap(([shape, pattern]) =>
    texts.some((text) => shape.test(text)) ? ['%b', '%B'].map(pattern) : [],
  );
  return [...numeric, ...named].flatMap((date) => TIMES.map((time) => date + time));
}

/** Each list has the cells that are to become values of that kind. One that could not is no evidence. */
export function conventionsOf(
  integers: readonly string[],
  fractions: readonly string[],
  dates: readonly string[],
): Conventions {
  const patterns = datePatterns(dates);
  const grouped = integers.filter((cell) => /^\s*[+-]?[1-9]\d{0,2}(?:[.,'\s]\d{3})+\s*$/.test(cell));
  return { ...numberConventions([...grouped, ...fractions]), evidentDates: patterns.length > 0 ? patterns : undefined };
}
