/** Debezium's encodings of single values, turned into the text that the loader's strict conversions read. */

import { type Json, JsonNumber, printJson } from '../../../storage/formats/exact-json.ts';

/** Why a value, or a whole event, cannot be read. It becomes the reason for a reject. */
export class EventFault extends Error {}

/** How many digits of a second a count has. */
export type TimeDigits = 0 | 3 | 6 | 9;

export const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const MAX_DECIMAL_DIGITS = 2000;
const DAY_MS = 86_400_000;
const DAYS_IN_400_YEARS = 146_097n;
/** The counts that stand for infinity: the JDBC driver's, and the ends of a 64-bit integer. */
const INFINITE_TIMESTAMPS = new Map([
  [9223372036825200000n, 'infinity'],
  [-9223372036832400000n, '-infinity'],
  [2n ** 63n - 1n, 'infinity'],
  [-(2n ** 63n), '-infinity'],
]);
const INFINITE_DATES = new Map([
  [2146033979n, 'infinity'],
  [-2147472691n, '-infinity'],
]);

export function invalid(value: Json, what: string): EventFault {
  return new EventFault(`${printJson(value).slice(0, 80)} is not ${what}`);
}

export function countOf(value: Json): bigint {
  if (value instanceof JsonNumber && /^-?\d{1,19}$/.test(value.text)) return BigInt(value.text);
  throw invalid(value, 'a 64-bit integer');
}

export function bytesOf(value: Json, isHex = false): Buffer {
  if (typeof value === 'string' && isHex) return Buffer.from(value.slice(2), 'hex');
  if (typeof value === 'string' && value.length % 4 === 0 && BASE64.test(value)) return Buffer.from(value, 'base64');
  throw invalid(value, 'Base64');
}

export function byteaText(bytes: Buffer): string {
  return `\\x${bytes.toString('hex')}`;
}

/** `bytes` hold the unscaled value in two's complement, the most significant first. */
export function decimalOf(bytes: Buffer, scale = Number.NaN): JsonNumber {
  if (!Number.isInteger(scale) || bytes.length === 0) throw new EventFault('a decimal lacks its scale or its digits');
  if (Math.abs(scale) + bytes.length > MAX_DECIMAL_DIGITS) throw new EventFault('a decimal has too many digits');
  const value = BigInt.asIntN(bytes.length * 8, BigInt(`0x${bytes.toString('hex')}`));
  if (scale <= 0) return new JsonNumber(String(value * 10n ** BigInt(-scale)));
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, '0');
  return new JsonNumber(`${value < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`);
}

/** The bits are little-endian. A string of varying length is given with the largest `length`, and loses leading zeros. */
export function bitsText(bytes: Buffer, length = Number.NaN): string {
  const bits = [...bytes].reverse().map((byte) => byte.toString(2).padStart(8, '0'));
  if (length <= bytes.length * 8) return bits.join('').slice(-length);
  if (length < 2 ** 31 - 1) return bits.join('').padStart(Math.min(length, 2 ** 20), '0');
  throw new EventFault('a string of bits does not say how long it is');
}

function floorDivide(count: bigint, unit: bigint): [whole: bigint, rest: bigint] {
  const rest = ((count % unit) + unit) % unit;
  return [(count - rest) / unit, rest];
}

/** ISO 8601 has a year 0, which is 1 BC. */
function dayText(year: number, monthAndDay: string): string {
  return `${String(year > 0 ? year : 1 - year).padStart(4, '0')}${monthAndDay}${year > 0 ? '' : ' (BC)'}`;
}

export function dateText(days: bigint): string {
  // The calendar repeats every 400 years, which brings any day within the range of a Date.
  const [cycles, rest] = floorDivide(days, DAYS_IN_400_YEARS);
  const date = new Date(Number(rest) * DAY_MS);
  return (
    INFINITE_DATES.get(days) ?? dayText(date.getUTCFullYear() + 400 * Number(cycles), date.toISOString().slice(4, 10))
  );
}

/** Hours, minutes and seconds, for a time of day or a duration. */
export function clockText(count: bigint, digits: TimeDigits): string {
  const [seconds, fraction] = floorDivide(count < 0n ? -count : count, 10n ** BigInt(digits));
  const parts = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map((part) => String(part).padStart(2, '0'));
  return `${count < 0n ? '-' : ''}${parts.join(':')}${fraction > 0n ? `.${String(fraction).padStart(digits, '0')}` : ''}`;
}

export function isInfinite(count: bigint): boolean {
  return INFINITE_TIMESTAMPS.has(count);
}

export function timestampText(count: bigint, digits: TimeDigits): string {
  const [days, time] = floorDivide(count, 86_400n * 10n ** BigInt(digits));
  return INFINITE_TIMESTAMPS.get(count) ?? `${dateText(days)} ${clockText(time, digits)}`;
}

/** A date or a timestamp in ISO 8601, whose year has a sign if it is below 0 or above 9999. */
export function fromIsoDate(text: string): string {
  const [, year, monthAndDay = '', time] = /^([+-]\d{4,}|0000)(-\d\d-\d\d)(?:T(.*))?$/.exec(text) ?? [];
  return year ? `${dayText(Number(year), monthAndDay)}${time ? ` ${time}` : ''}` : text;
}

export function fromZonedTime(text: string): string {
  return text.replace(/Z$/, '+00');
}

/** An interval such as `P1Y2M-3DT4H5M6.7S`, in which each part has its own sign. */
export function fromIsoInterval(text: string): string {
  const parts = /^P(-?\d+)Y(-?\d+)M(-?\d+)DT(-?\d{1,19})H(-?\d{1,19})M(-?)(\d{1,19})(?:\.(\d{1,6}))?S$/.exec(text);
  if (!parts) return text;
  const [, years, months, days, hours = '', minutes = '', sign, seconds, fraction = ''] = parts;
  const micros = BigInt(`${sign}${seconds}${fraction.padEnd(6, '0')}`);
  const clock = clockText((BigInt(hours) * 60n + BigInt(minutes)) * 60_000_000n + micros, 6);
  return `${years} years ${months} months ${days} days ${clock}`;
}
