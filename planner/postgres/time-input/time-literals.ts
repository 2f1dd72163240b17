/** A string constant as a date, a time or an interval, respelled so that DuckDB reads what Postgres would. */

import { SqlError } from '../../../parser/error.ts';
import { displayType } from '../../../parser/syntax/types.ts';
import { call, cast, number, operator, text } from '../../../parser/tree/build.ts';
import type { Cast, Expr } from '../../../parser/tree/query.ts';
import { readInterval } from './interval-input.ts';
import { HOUR, MINUTE, SECOND, TimeInputError } from './time-fields.ts';
import { type CalendarDate, type ParsedTime, readTime } from './time-input.ts';
import { engineZone } from './zones.ts';

const ISO_DATE = String.raw`[1-9]\d{3}-\d\d-\d\d`;
const ISO_MINUTE = String.raw`(?:[01]\d|2[0-3]):[0-5]\d`;
const ISO_CLOCK = String.raw`${ISO_MINUTE}:[0-5]\d(?:\.\d{1,6})?`;
const ISO_OFFSET = String.raw`[+-](?:0\d|1[0-5])(?::[0-5]\d)?`;
const ISO_TIMESTAMP = `${ISO_DATE}(?:[ T](?:${ISO_MINUTE}|${ISO_CLOCK}(?:Z|${ISO_OFFSET})?))?|-?infinity|epoch`;
const COUNTS = ['year', 'mon(?:th)?', 'week', 'day'].map((unit) => String.raw`(?:-?\d+ ${unit}s? )?`).join('');

/** A pattern for the spellings of a type that DuckDB reads as Postgres does. It is valid in both JavaScript and RE2. */
export function commonSpellings(type: string): string {
  if (type === 'INTERVAL')
    return String.raw`-?\d+ (?:year|mon|month|week|day|hour|minute|second|millisecond)s?|${COUNTS}-?${ISO_CLOCK}`;
  if (type === 'TIMETZ') return `${ISO_CLOCK}${ISO_OFFSET}`;
  return type.startsWith('TIMESTAMP') || type === 'DATE' ? ISO_TIMESTAMP : ISO_CLOCK;
}

export const TIME_TYPES = ['DATE', 'TIME', 'TIMETZ', 'TIMESTAMP', 'TIMESTAMPTZ', 'INTERVAL'];
const COMMON = new Map(TIME_TYPES.map((type) => [type, new RegExp(`^(?:${commonSpellings(type)})$`)]));

function padded(count: number, width = 2): string {
  return String(Math.floor(count)).padStart(width, '0');
}

function dateText({ year, month, day }: CalendarDate): string {
  return `${padded(year > 0 ? year : 1 - year, 4)}-${padded(month)}-${padded(day)}${year > 0 ? '' : ' (BC)'}`;
}

function clockText(micros: number): string {
  const fraction = micros % SECOND === 0 ? '' : `.${padded(micros % SECOND, 6)}`;
  return `${padded(micros / HOUR)}:${padded((micros / MINUTE) % 60)}:${padded((micros / SECOND) % 60)}${fraction}`;
}

/** Formats an offset that is given in seconds east of Greenwich. */
function offsetText(seconds: number): string {
  return (seconds < 0 ? '-' : '+') + clockText(Math.abs(seconds) * SECOND).replace(/:00$/, '');
}

/** An offset such as `+02:00`, or else the engine's name for a region. */
function zoneText({ date, zone }: ParsedTime): string | undefined {
  if (typeof zone !== 'string') return zone === undefined ? undefined : offsetText(zone);
  const name = engineZone(zone, typeof date === 'object' ? date.year : undefined);
  return name === 'UTC' ? '+00:00' : name.replace(/^GMT(?=[+-])/, '');
}

function instantOf(written: ParsedTime, type: string): Expr {
  const { date = 0, micros = 0 } = written;
  const zone = type === 'TIMESTAMPTZ' ? zoneText(written) : undefined;
  const isOffset = /^[+-]/.test(zone ?? '');
  const day = typeof date === 'number' ? operator('+', call('today'), number(date)) : text(dateText(date));
  if (type === 'DATE') return day;
  if (typeof date === 'object' && (!zone || isOffset))
    return text(`${dateText(date)} ${clockText(micros)}${zone ?? ''}`);
  const local = operator('+', cast(day, 'DATE'), cast(text(clockText(micros)), 'INTERVAL'));
  return zone ? call('timezone', text(isOffset ? `GMT${zone}` : zone), local) : local;
}

function timeOfDay(written: ParsedTime, type: string): Expr {
  const [clock, zone] = [clockText(written.micros ?? 0), zoneText(written)];
  const isOffset = /^[+-]/.test(zone ?? '');
  // A region has no offset without a date.
  if (zone && !isOffset && (written.date === undefined || type === 'TIMETZ')) throw new TimeInputError();
  if (type !== 'TIMETZ' || isOffset) return text(type === 'TIMETZ' ? clock + zone : clock);
  return written.date === undefined ? text(clock) : cast(instantOf(written, 'TIMESTAMPTZ'), 'TIMESTAMPTZ');
}

function respelled({ type, modifier }: Cast, literal: string): Expr {
  if (type === 'INTERVAL') {
    const { months, days, micros } = readInterval(literal, modifier?.fields);
    return text(`${months} months ${days} days ${micros} microseconds`);
  }
  const word = literal.trim().toLowerCase();
  if (word === 'now') return type === 'TIME' ? cast(call('now'), 'TIMESTAMP') : call('now');
  if (type === 'TIME' || type === 'TIMETZ') return timeOfDay(readTime(literal, true), type);
  return /^([+-]?infinity|epoch)$/.test(word) ? text(word.replace('+', '')) : instantOf(readTime(literal, false), type);
}

function inputError({ type, at }: Cast, literal: string, { fault }: TimeInputError): SqlError {
  if (fault === 'syntax')
    return new SqlError('invalid_datetime_format', `invalid input syntax for type ${displayType(type)}: "${literal}"`, {
      at,
    });
  const what =
    fault === 'offset' ? 'time zone displacement' : `${type === 'INTERVAL' ? 'interval' : 'date/time'} field value`;
  const hint = /^\s*\d\d?[-/. ]\d/.test(literal)
    ? 'Write the year first, with four digits, or the month first.'
    : undefined;
  return new SqlError('datetime_field_overflow', `${what} out of range: "${literal}"`, { at, hint });
}

/** `expr` casts the string `literal` to one of the types that Postgres has. */
export function respelledCast(expr: Cast, literal: string): Cast {
  try {
    const isCommon = literal.length < 64 && COMMON.get(expr.type)?.test(literal);
    return { ...expr, operand: isCommon ? text(literal) : respelled(expr, literal) };
  } catch (error) {
    throw error instanceof TimeInputError ? inputError(expr, literal, error) : error;
  }
}
