/** Casts to dates, times and intervals. */
import { call, number, operator, text } from '../../parser/build.ts';
import type { Cast, Expr } from '../../parser/query.ts';
import type { TypeOf } from '../scope.ts';
import { textOf } from './template.ts';
import { fixedOffset } from './zones.ts';

const TWELVE_HOUR = /^(.*?)(\d{1,2})(:\d\d[\d:.]*)\s*([ap])m\s*$/i;
/** No time is written longer, and on longer text the pattern above takes quadratic time. */
const MAX_TIME_LENGTH = 200;
const DAYS_AHEAD = new Map([
  ['yesterday', -1],
  ['today', 0],
  ['tomorrow', 1],
]);

const ISO_UNITS = ['years', 'months', 'weeks', 'days', 'hours', 'minutes', 'seconds'];
const ISO_DURATION =
  /^P(?=.)(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)W)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?$/;

/** Respells the intervals that DuckDB does not read: `P1DT2H`, `1-2`, `3 04:05:06` and `1 month - 1 day`. */
export function intervalLiteral(literal: string): string {
  const counts = ISO_DURATION.exec(literal)?.slice(1);
  if (counts) return counts.map((count, i) => `${count ?? 0} ${ISO_UNITS[i]}`).join(' ');
  return literal
    .replace(/(^| )([+-]) +(?=\d)/g, '$1$2')
    .replace(/^(-?)(\d+)-(\d+)(?= |$)/, '$1$2 years $1$3 months')
    .replace(/(^| )([+-]?\d+) (?=[+-]?\d+:)/, '$1$2 days ')
    .replace(/(^| )\+(?=\d)/g, '$1');
}

export function isTemporal(type: string | undefined): boolean {
  return /^(DATE|TIME|INTERVAL)[^[]*$/.test(type ?? '');
}

export function timeLiteral(expr: Cast, literal: string): Expr {
  if (expr.type === 'INTERVAL') return { ...expr, operand: text(intervalLiteral(literal)) };
  const word = literal.trim().toLowerCase();
  if (word.length > MAX_TIME_LENGTH) return expr;
  if (word === 'now') return { ...expr, operand: call('now') };
  const ahead = DAYS_AHEAD.get(word);
  if (ahead !== undefined) return { ...expr, operand: operator('+', call('today'), number(ahead)) };
  const [, year, month, date] = /^(\d{4})(\d\d)(\d\d)$/.exec(word) ?? [];
  if (year && expr.type !== 'TIME') return { ...expr, operand: text(`${year}-${month}-${date}`) };
  const [, clock, zone = ''] = /^(.*:\d\d[\d.]*) +([a-z]+)$/.exec(word) ?? [];
  if (fixedOffset(zone)) return { ...expr, operand: text(`${clock}${fixedOffset(zone)}`) };
  const [, day, hour, rest, half] = TWELVE_HOUR.exec(literal) ?? [];
  if (!half) return expr;
  return { ...expr, operand: text(`${day}${(Number(hour) % 12) + (half.toLowerCase() === 'p' ? 12 : 0)}${rest}`) };
}

export async function timeCast(expr: Cast, _typeOf: TypeOf): Promise<Expr> {
  const literal = textOf(expr.operand);
  return literal === undefined ? expr : timeLiteral({ ...expr, operand: text(literal) }, literal);
}
