/**
 * Decodes a value of an event that has no schema, by the type of the column that takes it. Debezium has several encodings
 * for most types. A value that two of them would read differently is rejected, unless an option says which it is.
 */

import { digitsOf, isExact, isFloat, PLAIN_DECIMAL, printType, type SqlType } from '../../../parser/syntax/types.ts';
import type { EpochUnit, Load } from '../../../storage/catalog/objects.ts';
import { type Json, JsonNumber, printJson } from '../../../storage/formats/exact-json.ts';
import {
  BASE64,
  byteaText,
  bytesOf,
  clockText,
  countOf,
  dateText,
  decimalOf,
  EventFault,
  fromIsoDate,
  fromIsoInterval,
  fromZonedTime,
  isInfinite,
  type TimeDigits,
  timestampText,
} from './encodings.ts';
import { asItem, itemType, variableDecimal } from './schema-values.ts';

const DIGITS: Readonly<Record<EpochUnit, TimeDigits>> = { s: 0, ms: 3, us: 6, ns: 9 };
/** The milliseconds from 1970 to the year 10000, and in a day. A larger count must be in a finer unit. */
const MOST_MILLISECONDS = { timestamp: 253_402_300_800_000n, time: 86_400_000n };
/** Debezium chooses a timestamp's unit by its column's precision. */
const DIGITS_BY_TYPE = new Map<string, TimeDigits>([
  ['TIMESTAMP_S', 3],
  ['TIMESTAMP_MS', 3],
  ['TIMESTAMP', 6],
  ['TIMESTAMPTZ', 6],
  ['TIMESTAMP_NS', 9],
]);

function unclear(value: Json, what: string, remedy: string): EventFault {
  return new EventFault(
    `without a schema, ${printJson(value).slice(0, 80)} does not tell ${what}; ${remedy}, or have the converter send schemas`,
  );
}

/** The stated unit. Otherwise `usual`, if the count is too large for the next coarser unit and not for this one. */
function digitsIn(value: Json, usual: TimeDigits, most: bigint, { format }: Load): TimeDigits {
  if (format.epochUnit) return DIGITS[format.epochUnit];
  const count = countOf(value);
  const [size, limit] = [count < 0n ? -count : count, most * 10n ** BigInt(usual - 3)];
  if (size === 0n || isInfinite(count) || (size <= limit && (usual === 3 || size > limit / 1000n))) return usual;
  throw unclear(value, 'its unit', "give the option timestampUnit = 'ms', 'us' or 'ns'");
}

function fromNumber(value: JsonNumber, type: string, load: Load): Json {
  if (type === 'DATE') return dateText(countOf(value));
  if (type === 'INTERVAL') return clockText(countOf(value), 6);
  if (type === 'TIME') return clockText(countOf(value), digitsIn(value, 6, MOST_MILLISECONDS.time, load));
  const usual = DIGITS_BY_TYPE.get(type);
  return usual ? timestampText(countOf(value), digitsIn(value, usual, MOST_MILLISECONDS.timestamp, load)) : value;
}

/** Even "1234" is Base64, for a negative number. */
function fromDecimalText(text: string, type: string, { decimalHandling }: Load): Json {
  const mayBeBytes = text.length % 4 === 0 && BASE64.test(text) && text !== 'Infinity';
  if (!mayBeBytes || decimalHandling === 'string') return text;
  if (decimalHandling === 'precise' && isExact(type) && type !== PLAIN_DECIMAL)
    return decimalOf(bytesOf(text), digitsOf(type)?.scale);
  const remedy =
    "declare the column with the source's scale and add DECIMAL_HANDLING_MODE = PRECISE, or add DECIMAL_HANDLING_MODE = STRING if the connector has that mode";
  throw unclear(text, 'which decimal it is', remedy);
}

function fromText(text: string, type: string, load: Load): Json {
  if (isExact(type) || isFloat(type)) return fromDecimalText(text, type, load);
  if (type === 'DATE') return fromIsoDate(text.replace(/Z$/, ''));
  if (DIGITS_BY_TYPE.has(type)) return fromIsoDate(text);
  if (type === 'TIME') return text.replace(/Z$/, '');
  if (type === 'TIMETZ') return fromZonedTime(text);
  if (type === 'INTERVAL') return fromIsoInterval(text);
  if (type !== 'BLOB') return text;
  if (/^[\da-f]+$/.test(text)) throw unclear(text, 'whether it is Base64 or hexadecimal', 'load it as text');
  return byteaText(bytesOf(text));
}

export function decodeByType(value: Json, type: SqlType | undefined, load: Load): Json {
  if (value === null || !type) return value;
  if (Array.isArray(value))
    return value.map((item) => asItem(decodeByType(item, itemType(type), load), itemType(type)));
  if (type.kind !== 'scalar') return value;
  const name = printType(type);
  if (value instanceof JsonNumber) return fromNumber(value, name, load);
  if (typeof value === 'string') return fromText(value, name, load);
  const isDecimal = value instanceof Map && value.size === 2 && value.has('scale') && value.has('value');
  return isDecimal ? variableDecimal(value) : value;
}
